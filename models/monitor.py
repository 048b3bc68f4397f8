"""The interface of a monitor, and the description from which the worker, `replay` and the store run one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import ClassVar, Literal, Self

import pyarrow as pa

from driftwire.models.batches import Stream, conform_batch
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.losses import Loss
from driftwire.models.options import Options
from driftwire.models.runtime.state import State
from driftwire.models.tables import Row, TableSpec
from driftwire.models.validation import validate_batch


@dataclass
class MonitorResults:
    findings: list[Finding] = field(default_factory=list)  # in the order of their trigger records
    # The index in the batch of each finding's trigger. Only a monitor that another is linked to must fill it.
    trigger_indices: list[int] = field(default_factory=list, compare=False, kw_only=True)
    rows: list[Row] = field(default_factory=list)  # each closed window, and the last status of each evicted subject
    counts: Counter[str] = field(default_factory=Counter)  # irregular records, by a fixed set of reasons
    losses: list[Loss] = field(default_factory=list)  # input that a limit left unmonitored, in record order

    def extend(self, other: MonitorResults, row_indices: Sequence[int]) -> None:
        """Add the results of the rows at `row_indices`."""
        self.findings += other.findings
        self.trigger_indices += [row_indices[index] for index in other.trigger_indices]
        self.rows += other.rows
        if other.counts:
            self.counts += other.counts
        self.losses += other.losses

    def add_findings(self, findings: list[Finding], trigger_index: int) -> None:
        self.findings += findings
        self.trigger_indices += [trigger_index] * len(findings)

    def sort_findings(self) -> None:
        """Restore the order of the trigger records, after the rows were processed key by key."""
        if self.trigger_indices:
            pairs = sorted(zip(self.trigger_indices, self.findings, strict=True), key=itemgetter(0))
            self.trigger_indices, self.findings = [index for index, _ in pairs], [finding for _, finding in pairs]


class Monitor(ABC):
    """Watches many keys (models or corpora), each independently of the others.

    Results depend only on each key's own records and their order: not on batch boundaries, on other
    keys, on hash seeds or on when snapshots were taken. No valid record makes a monitor raise.
    """

    schema: ClassVar[pa.Schema]  # of the batches that it takes
    # If false, a pipeline passes one key at a time, to attribute any exception. If true, the monitor encloses each
    # key's work in `faults.isolate_faults`, and calls `forbid_retry` before it changes state.
    isolates_faults: ClassVar[bool] = False

    def observe(self, batch: object) -> MonitorResults:
        """Take the next records from a caller's Arrow batch. If one is invalid, raise and leave the state unchanged."""
        return self.process_batch(validate_batch(batch, self.schema))

    @abstractmethod
    def process_batch(self, batch: pa.RecordBatch) -> MonitorResults:
        """Take the next validated records. One that is older than its predecessor is used, and counted as `late`."""

    @abstractmethod
    def accept(self, subject: Subject) -> None:
        """Discard the subject's open incident, and make its present behaviour the reference."""

    @abstractmethod
    def drain_statuses(self) -> list[Row]:
        """Return the status row of each subject that has had records since the last call, within `isolate_faults`."""

    @abstractmethod
    def get_record_counts(self) -> dict[str, int]:
        """Return the number of records so far of each live key. Silence is detected from these."""

    @abstractmethod
    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        """Add all that `source` holds about `keys`, so that their later results are the same here.

        This monitor has processed no records, and `source` will process no more. A reshard calls this for each old
        shard. A deletion calls it once, for every key but one.
        """

    @abstractmethod
    def snapshot(self) -> State:
        """Return all state. It may share arrays with the monitor, so pack it before the next batch."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Load an unpacked snapshot, of this or any earlier format version, into a new monitor."""

    def normalize_concept(self, concept: str) -> str:
        """Return the form in which a command's `concept` is compared with a subject's."""
        return concept


@dataclass(frozen=True)
class MonitorConfig[OptionsType: Options]:
    options: OptionsType
    overrides: Mapping[str, OptionsType] = field(default_factory=dict)  # by model
    reference: pa.RecordBatch | None = None  # predictions that show normal behaviour
    mapping: Sequence[tuple[str, str]] = ()  # the (topic, concept) pairs that the decoder applies

    def get_options(self, model: str) -> OptionsType:
        return self.overrides.get(model, self.options)


@dataclass(frozen=True, eq=False)
class MonitorSpec[OptionsType: Options]:
    """A monitor has its own shards, so that its backlog delays no other, unless it is registered as another's cause."""

    name: str  # in topic names, and the `lane` label of metrics
    streams: tuple[Stream, ...]  # records of equal time are taken in this order; "commands" comes last
    key: Literal["model", "corpus"]  # the column that assigns a record to a shard
    schema: pa.Schema
    options_type: type[OptionsType]
    create_monitor: Callable[[MonitorConfig[OptionsType]], Monitor]
    tables: tuple[TableSpec, ...]
    incident_kinds: tuple[str, ...]

    @cached_property
    def pipeline_schema(self) -> pa.Schema:
        """A row is a record or, if `command` is set, a command. The two flags are true or null.

        `backfill` marks the records of an archive, and `resent` those that were dead letters.
        """
        nullable_fields = [(field.name, field.type) for field in self.schema]
        return pa.schema([*nullable_fields, ("command", pa.string()), ("backfill", pa.bool_()), ("resent", pa.bool_())])

    def conform_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return conform_batch(batch, self.pipeline_schema)
