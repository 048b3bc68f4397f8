"""The interface between a monitor's stored results and the code that all monitors share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa

from driftwire.agents.report.charts import Chart
from driftwire.agents.report.queries import LimitedRows, StoredRow
from driftwire.models.monitor import MonitorSpec


class WarmupEntry(NamedTuple):
    name: str
    qualifier: str  # a version or corpus that distinguishes the name, or ""
    record_count: int
    needed_count: int  # more records until warm-up ends


class WarmupList(NamedTuple):
    """A monitor's subjects that are still warming up."""

    entries: Sequence[WarmupEntry] = ()
    total_count: int = 0  # including those that `entries` omits
    record_noun: str = "record"


@dataclass(frozen=True, kw_only=True)
class Section:
    """A monitor's part of report.html."""

    anchor: str
    title: str  # of its navigation link
    row_count: int  # of monitored subjects or other results; the section is omitted if there are none
    content: Mapping[str, object]  # the arguments of the template's `render_section`
    totals: Mapping[str, int] = field(default_factory=dict)  # by label, for the page's header
    event_times: Sequence[datetime] = ()  # the header shows the earliest and latest of all sections
    warmup: WarmupList = field(default_factory=WarmupList)


class SearchScope(NamedTuple):
    """The `--corpus` and `--version` options of `explain`."""

    corpus: str | None
    version: str | None


class Explanation(ABC):
    """The output of `explain` for one subject."""

    name: str
    incidents: LimitedRows
    template: ClassVar[str]  # defines the macro `render_history`

    @property
    def has_texts(self) -> bool:
        """Whether the subject's records have texts, which `explain` then reads for its incidents' examples."""
        return False

    @abstractmethod
    def describe_subject(self) -> list[str]:
        """Return the sentences that follow the subject's name."""

    @abstractmethod
    def to_dict(self) -> dict[str, object]:
        """Return the output of `explain --json`."""

    @abstractmethod
    def build_history(self) -> Mapping[str, object]:
        """Return the arguments of `render_history`, or nothing if the subject has no history."""

    @abstractmethod
    def print_history(self) -> None: ...


class SubjectMatch(NamedTuple):
    """A subject that has the requested name."""

    view: ReportView
    name: str
    scope: SearchScope  # distinguishes it from the view's other subjects of that name
    status: StoredRow | None = None  # if the monitor stores a status row, which has `last_seen`


class ReportView(ABC):
    """Reads one monitor's results for one command. A registration names its subclass in `agents/registry.py`."""

    template: ClassVar[str]  # defines the macros `render_section` and `render_evidence`
    position: ClassVar[float] = float("inf")  # sections are sorted by this, then by registration order

    def __init__(self, spec: MonitorSpec[Any], connection: sa.Connection) -> None:
        self.spec = spec
        self.connection = connection

    @property
    def subject_noun(self) -> str:
        return self.spec.key

    @abstractmethod
    def build_section(self) -> Section: ...

    def build_incident_chart(self, incident: StoredRow) -> Chart | None:
        """Without a chart, the incident's card shows its detection delay."""
        return None

    def get_examples(self, incident: StoredRow) -> Sequence[str | Mapping[str, str]]:
        """Return example records: ids, or mappings with an `id` and optionally `title`, `url`, `time` or `excerpt`."""
        return ()

    @abstractmethod
    def can_explain(self, incident: StoredRow) -> bool:
        """Return whether `incident.subject` names one of this view's subjects."""

    @abstractmethod
    def select_subject_names(self, scope: SearchScope) -> Iterable[str]: ...

    @abstractmethod
    def find_subjects(self, names: Sequence[str], scope: SearchScope) -> list[SubjectMatch]:
        """Return the subjects in `scope` that have exactly one of `names`."""

    @abstractmethod
    def explain_subject(self, match: SubjectMatch) -> Explanation: ...
