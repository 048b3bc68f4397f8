"""Recomputes the shares, dates and counts of every concept incident from the raw documents, and lists what is untrue.

python -m benchmarks.concepts.audit DIRECTORY

The directory holds one corpus in each `*.jsonl.gz` file, in time order, with `id`, `timestamp` and `concepts`.
The audit shares no code with the monitor, apart from the rule for when two tags are one concept.
"""

import argparse
import gzip
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftwire.models.batches import DOCUMENTS
from driftwire.models.concept_names import normalize_concept
from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.times import format_time

SHARE_TOLERANCE, PERCENT_TOLERANCE = 0.00051, 0.0056  # rounding, in an explanation and in a sentence
_SENTENCE_SHARE = re.compile(
    r"“(?P<name>[^“]*)” (?:\(|is in )(?P<after>\d+)% of its (?:last (?P<documents>\d+) )?documents"
    r"(?: besides (?P<skipped>\d+) in bulk loads| outside bulk loads)?, from (?:about )?(?P<before>\d+)%"
)
_normalize = cache(normalize_concept)


class Audit:
    """Takes one corpus's documents, which must have distinct ids and ascending times."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._times: list[int] = batch["time"].to_pylist()
        self._rows_by_id = {document_id: row for row, document_id in enumerate(batch["id"].to_pylist())}
        self._tags = [set(map(_normalize, tags)) for tags in batch["concepts"].to_pylist()]
        self._rows_by_concept: dict[str, list[int]] = defaultdict(list)
        for row, tags in enumerate(self._tags):
            for tag in tags:
                self._rows_by_concept[tag].append(row)

    def find_errors(self, findings: Sequence[Finding]) -> Iterator[str]:
        latest: dict[Subject, Finding] = {}  # of each open incident
        members: dict[Subject, set[str]] = defaultdict(set)  # of each open `corpus` incident
        for index, finding in enumerate(findings):
            subject, previous, errors = finding.subject, latest.get(finding.subject), []
            latest[subject] = finding
            if finding.change == "opened":
                members.pop(subject, None)
            if finding.cause and finding.cause in latest:
                members[finding.cause].add(subject.name)
            if finding.change == "resolved":
                del latest[subject]
                errors += self._check_resolution(finding)
            elif subject.kind == "concept" and not (previous and finding.summary == previous.summary):
                errors += self._check_incident(finding)
            elif subject.kind == "corpus" and subject.concept and finding.onset < self._get_first_time(subject.name):
                errors.append("the onset precedes the cause's first use")
            # A cause and its members change at one trigger, in separate findings.
            if index + 1 == len(findings) or findings[index + 1].trigger_id != finding.trigger_id:
                errors += _check_member_counts(latest, members)
            if finding.change == "resolved" and finding.severity == "info" and not finding.cause:
                errors += _check_link(finding, latest)
            yield from (f"{subject.name} at {finding.trigger_id}: {error}" for error in errors)

    def _check_incident(self, finding: Finding) -> Iterator[str]:
        concept, explanation, summary = finding.subject.name, finding.explanation, finding.summary
        subjects = {"before": concept, "after": explanation.get("successor", concept)}
        for key, period in explanation["periods"].items():
            if period:
                changes = [*explanation["gained"], *explanation["lost"], *explanation.get("kept", ())]
                yield from self._check_period(subjects[key], period, {each["concept"]: each[key] for each in changes})
        if format_time(finding.onset)[:10] not in summary:
            yield "the summary does not give the onset's date"
        rows = self._list_rows(subjects["after"], finding)
        for example in explanation["examples"]:
            if self._rows_by_id[example["id"]] not in rows:
                yield f"the example {example['id']} lacks the concept"
        if explanation["change"] == "renamed":
            if self._times[self._list_rows(concept, finding)[-1]] != finding.onset:
                yield "the onset is not the old tag's last use"
            return

        for gain in explanation["gained"]:
            if f"“{gain['concept'].strip()}”" in summary and self._get_first_time(gain["concept"]) > finding.onset:
                yield f"{gain['concept']} was first used after the onset"
        match = _SENTENCE_SHARE.search(summary)
        change = match and _find_change(explanation, match["name"])
        if not match or not change:
            yield "the summary does not describe the explanation"
        elif any(abs(int(match[key]) / 100 - change[key]) > PERCENT_TOLERANCE for key in ("before", "after")):
            yield "the summary's shares differ from the explanation's"
        elif (change["after"] > change["before"]) == (explanation["change"] == "narrowed"):
            yield "the share moved in the other direction"

    def _check_period(self, concept: str, period: Mapping[str, Any], shares: Mapping[str, float]) -> Iterator[str]:
        size = period["documents"] + period["skipped"]
        rows = self._rows_by_concept[_normalize(concept)][period["first"] - 1 :][:size]
        dates = [format_time(self._times[row]) for row in rows[:1] + rows[-1:]]
        if len(rows) != size or dates != [period["start"], period["end"]]:
            yield f"the period {period} has {len(rows)} documents, from and to {dates}"
        for neighbour, share in shares.items():
            low, high = self._compute_share_range(neighbour, rows, period["skipped"])
            if not low - SHARE_TOLERANCE <= share <= high + SHARE_TOLERANCE:
                yield f"the share of {neighbour} is {high:.3f}, not {share}"

    def _check_resolution(self, finding: Finding) -> Iterator[str]:
        if not (match := _SENTENCE_SHARE.search(finding.summary)):
            return
        skipped_count = int(match["skipped"] or 0)
        rows = self._list_rows(finding.subject.name, finding)[-int(match["documents"]) - skipped_count :]
        low, high = self._compute_share_range(match["name"], rows, skipped_count)
        if not low - PERCENT_TOLERANCE <= int(match["after"]) / 100 <= high + PERCENT_TOLERANCE:
            yield f"the latest share of {match['name']} is {high:.3f}, not {match['after']}%"
        if "passing story" in finding.summary:
            for gain in finding.explanation["gained"][:2]:
                share, _ = self._compute_share_range(gain["concept"], rows, skipped_count)
                if share > gain["before"] + (gain["after"] - gain["before"]) / 4 + SHARE_TOLERANCE:
                    yield f"{gain['concept']} remains in {share:.0%} of the documents"
        change = _find_change(finding.explanation, match["name"])
        if "has lasted" in finding.summary and change:
            progress = (int(match["after"]) / 100 - change["before"]) / (change["after"] - change["before"])
            if progress < 1 / 3:
                yield f"only {progress:.0%} of the change remains"

    def _compute_share_range(self, neighbour: str, rows: Sequence[int], skipped_count: int) -> tuple[float, float]:
        """The range is a single value, unless unknown documents among `rows` belong to bulk loads."""
        count, size = sum(_normalize(neighbour) in self._tags[row] for row in rows), len(rows) - skipped_count
        return max(0, count - skipped_count) / size, min(count, size) / size

    def _list_rows(self, concept: str, finding: Finding) -> list[int]:
        trigger_row = self._rows_by_id[finding.trigger_id]
        return [row for row in self._rows_by_concept[_normalize(concept)] if row <= trigger_row]

    def _get_first_time(self, concept: str) -> int:
        return self._times[self._rows_by_concept[_normalize(concept)][0]]


def _find_change(explanation: Mapping[str, Any], name: str) -> Mapping[str, Any] | None:
    changes = [*explanation["gained"], *explanation["lost"]]
    return next((change for change in changes if change["concept"].strip() == name), None)


def _check_member_counts(latest: Mapping[Subject, Finding], members: Mapping[Subject, set[str]]) -> Iterator[str]:
    for subject, names in members.items():
        if subject in latest and f" of {len(names)} concepts " not in latest[subject].summary:
            yield f"{len(names)} concepts name {subject.name} as their cause, unlike: {latest[subject].summary}"


def _check_link(finding: Finding, latest: Mapping[Subject, Finding]) -> Iterator[str]:
    """An incident that never paged must not end without a link to an open `corpus` incident that it names."""
    if finding.subject.kind == "concept":
        for gain in finding.explanation["gained"][:2]:
            if Subject("corpus", corpus=finding.subject.corpus, concept=gain["concept"]) in latest:
                yield f"it names {gain['concept']}, but is not linked to its incident"


def read_documents(path: Path) -> pa.RecordBatch:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    times = pa.array([datetime.fromisoformat(record["timestamp"]) for record in records], pa.timestamp("us", "UTC"))
    rows = [
        {"time": time, "id": record["id"], "corpus": "default", "concepts": record["concepts"]}
        for time, record in zip(times.cast(pa.int64()).to_pylist(), records, strict=True)
    ]
    return pa.RecordBatch.from_pylist(rows, DOCUMENTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    paths, error_count = sorted(parser.parse_args().directory.glob("*.jsonl.gz")), 0
    if not paths:
        parser.error("the directory holds no *.jsonl.gz file")
    for path in paths:
        batch = read_documents(path)
        findings = ConceptMonitor(ConceptOptions()).observe(batch).findings
        errors = list(Audit(batch).find_errors(findings))
        incident_count = sum(finding.change == "opened" for finding in findings)
        print(f"{path.name}: {incident_count} incidents, {len(findings)} events, {len(errors)} untrue statements")
        print(*(f"  {error}\n" for error in errors), sep="", end="")
        error_count += len(errors)
    sys.exit(int(error_count > 0))


if __name__ == "__main__":
    main()
