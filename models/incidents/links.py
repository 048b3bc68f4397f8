"""Links the incidents that one change raises in two monitors, so that they page once.

Linked incidents form a group. The first member to page has the highest severity of the group, and stays open until no
member would page. The others have the severity `info`. If none has paged yet, the cause is the one that does.
"""

from collections.abc import Container

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from driftwire.models.incidents.findings import FEED_KIND, SEVERITIES, Finding, Severity, Subject, is_more_severe
from driftwire.models.runtime.state import State

# Two incidents are one change if their onsets differ by at most this many times the longer of their detection delays.
# Chosen by hand: an onset's error is of the order of the delay.
_MAX_ONSET_DIFFERENCE = 3

type _GroupKey = tuple[str, str | None]  # a model or corpus, and a version


class _Member(Struct):
    finding: Finding  # the latest from its monitor
    opened: int
    is_cause: bool
    emitted: Finding | None = None  # the latest that was passed on

    @property
    def is_paging(self) -> bool:
        return self.emitted is not None and self.emitted.severity != "info"

    @property
    def is_resolved(self) -> bool:
        return self.finding.change == "resolved"

    def has_same_onset(self, other: _Member) -> bool:
        max_delay = max(abs(member.opened - member.finding.onset) for member in (self, other))
        return abs(self.finding.onset - other.finding.onset) <= _MAX_ONSET_DIFFERENCE * max_delay


class _Group(Struct):
    members: list[_Member]  # the cause is first, while it is open
    handled_severity: Severity = "info"  # at which a member that was then accepted had paged

    @property
    def cause(self) -> _Member | None:
        return self.members[0] if self.members and self.members[0].is_cause else None


class IncidentLinker:
    def __init__(self) -> None:
        self._groups: dict[_GroupKey, list[_Group]] = {}

    def apply_finding(self, finding: Finding, *, is_cause: bool) -> list[Finding]:
        """Return the findings that replace `finding`. `is_cause` says which monitor it came from."""
        subject = finding.subject
        if subject.kind == FEED_KIND or subject.is_rollout:
            return [finding]
        found = self._find_member(subject)
        if found and finding.change != "opened":
            _, member = found
            member.finding = finding
        elif found and found[1].is_paging:  # it continues or supersedes the group's page, so it stays in the group
            _, member = found
            if not (member.is_resolved and member.has_same_onset(_Member(finding, finding.time, is_cause))):
                member.opened, member.emitted = finding.time, None
            member.finding = finding
        elif finding.change == "opened":
            self.discard(subject)
            member = _Member(finding, finding.time, is_cause)
            self._groups.setdefault(_get_key(subject), []).append(_Group([member]))
        else:  # it was opened before the monitors were linked
            return [finding]
        groups = self._groups[_get_key(subject)]
        _merge_groups(groups)
        findings = [emitted for group in groups for emitted in _update_group(group, member)]
        self._remove_empty_groups(subject)
        return findings

    def discard(self, subject: Subject) -> None:
        """Remove an incident that is resolved elsewhere. The rest of its group pages only if it gets more severe."""
        if found := self._find_member(subject):
            group, member = found
            group.members = [other for other in group.members if other is not member]
            if member.emitted and is_more_severe(member.emitted.severity, group.handled_severity):
                group.handled_severity = member.emitted.severity
            self._remove_empty_groups(subject)

    def copy_keys(self, source: IncidentLinker, keys: Container[str]) -> None:
        self._groups |= {key: groups for key, groups in source._groups.items() if key[0] in keys}

    def snapshot(self) -> State:
        return {"groups": [group for groups in self._groups.values() for group in groups]}

    def restore(self, state: State) -> None:
        for group in msgspec.convert(state["groups"], list[_Group]):
            self._groups.setdefault(_get_key(group.members[0].finding.subject), []).append(group)

    def _find_member(self, subject: Subject) -> tuple[_Group, _Member] | None:
        members = ((group, member) for group in self._groups.get(_get_key(subject), ()) for member in group.members)
        return next(((group, member) for group, member in members if member.finding.subject == subject), None)

    def _remove_empty_groups(self, subject: Subject) -> None:
        if groups := [group for group in self._groups.pop(_get_key(subject)) if group.members]:
            self._groups[_get_key(subject)] = groups


def _get_key(subject: Subject) -> _GroupKey:
    return subject.key, subject.version


def _merge_groups(groups: list[_Group]) -> None:
    """Move each group that has no cause into that of a cause with the same onset."""
    for group in groups:
        if (cause := group.cause) is None or cause.is_resolved:
            continue
        for other in groups:
            if not other.cause and any(not each.is_resolved and each.has_same_onset(cause) for each in other.members):
                group.members, other.members = group.members + other.members, []
                group.handled_severity = max(group.handled_severity, other.handled_severity, key=SEVERITIES.index)


def _update_group(group: _Group, changed: _Member) -> list[Finding]:
    """Return a finding for `changed`, and for each other member whose severity or cause changes with it."""
    open_findings = [member.finding for member in group.members if not member.is_resolved]
    most_severe = max(open_findings, key=lambda finding: SEVERITIES.index(finding.severity), default=None)
    paging_members = [member for member in group.members if member.is_paging]
    if most_severe and not is_more_severe(most_severe.severity, "info" if paging_members else group.handled_severity):
        most_severe = None
    if len(paging_members) > 1:  # they paged before they were linked, so none needs to stay open for another
        paging_members = [member for member in paging_members if not member.is_resolved]
    paging_members = paging_members or [member for member in group.members if not member.is_resolved][:1]

    findings, remaining_members = [], []
    for member in group.members:
        finding, previous = member.finding, member.emitted
        if most_severe and any(member is other for other in paging_members):
            finding = _apply_severity(member, most_severe)
        elif not member.is_resolved:
            finding = replace(finding, severity="info")
        if group.cause and not member.is_cause:
            finding = replace(finding, cause=group.cause.finding.subject)
        if member is changed or finding.change == "resolved" or _is_update_due(previous, finding):
            change = "updated" if previous and finding.change == "opened" else finding.change
            trigger = changed.finding
            member.emitted = replace(finding, change=change, time=trigger.time, trigger_id=trigger.trigger_id)
            findings.append(member.emitted)
        if finding.change != "resolved":
            remaining_members.append(member)
    group.members = remaining_members
    return findings


def _apply_severity(member: _Member, most_severe: Finding) -> Finding:
    """If the severity is another member's, that member's summary is appended, since it is the reason for the page."""
    finding = member.finding
    if not member.is_resolved and finding.severity == most_severe.severity:
        return finding
    reason = most_severe.summary[:1].lower() + most_severe.summary[1:]
    return replace(
        finding,
        change="updated" if member.is_resolved else finding.change,
        severity=most_severe.severity,
        summary=f"{finding.summary.removesuffix('.')}; also, {reason}",
    )


def _is_update_due(previous: Finding | None, finding: Finding) -> bool:
    return previous is None or previous.severity != finding.severity or finding.cause not in (None, previous.cause)
