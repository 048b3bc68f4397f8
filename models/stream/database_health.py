"""Raises one `feed` incident when the database has lost results, however many shards report it."""

from driftwire.models.incidents.findings import FEED_KIND, Finding, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.runtime.state import State
from driftwire.models.stream.messages import DatabaseGap, Tick
from driftwire.models.times import DAY, MINUTE, SECOND, format_time

SUBJECT = Subject(FEED_KIND, problem="database")

# Both chosen by hand.
SAME_GAP_DURATION = 5 * MINUTE  # reports within this time of the first are other shards' reports of the same gap
INCIDENT_DURATION = DAY


class DatabaseHealthMonitor:
    def __init__(self) -> None:
        self._start_time: int | None = None  # the earliest of the reports since the last tick
        self._findings = OpenFindings()

    def add_gap(self, gap: DatabaseGap) -> None:
        self._start_time = gap.start_time if self._start_time is None else min(self._start_time, gap.start_time)

    def process_tick(self, tick: Tick) -> list[Finding]:
        self._findings.set_trigger(tick.time, "")
        finding, start_time, self._start_time = self._findings.get(SUBJECT), self._start_time, None
        age = tick.time - finding.time if finding else None
        if start_time is not None and (age is None or age > SAME_GAP_DURATION):
            self._open_incident(start_time, tick.time)
        elif age is not None and age >= INCIDENT_DURATION:
            self._findings.resolve(SUBJECT, "The database has lost nothing more for a day.")
        return self._findings.drain()

    def snapshot(self) -> State:
        return {"start_time": self._start_time, "findings": self._findings.snapshot()}

    def restore(self, state: State) -> None:
        self._start_time = state["start_time"]
        self._findings.restore(state["findings"])

    def _open_incident(self, start_time: int, end_time: int) -> None:
        start, end = (format_time(time - time % SECOND) for time in (start_time, end_time))
        period = f"between {start} and {end}" if start_time else f"before {end}"
        summary = (
            f"The database lacks windows and incident history that were stored {period}, as after a restore from a "
            "backup; its open incidents have been rewritten."
        )
        explanation = {"problem": SUBJECT.problem, "start": start if start_time else None, "end": end}
        self._findings.open(self._findings.create(SUBJECT, start_time or end_time, "warning", summary, explanation))
