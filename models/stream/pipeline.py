"""Passes ordered records to a monitor, and its findings to an incident tracker."""

import copy
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from driftwire.models.incidents.commands import Command
from driftwire.models.incidents.findings import FEED_KIND, Finding, Subject
from driftwire.models.incidents.losses import Loss, LossMonitor
from driftwire.models.incidents.tracker import IncidentTracker
from driftwire.models.monitor import MonitorConfig, MonitorSpec
from driftwire.models.runtime.state import State
from driftwire.models.stream.clock_kernel import MAX_SKEW
from driftwire.models.stream.clocks import Admission, KeyClocks
from driftwire.models.stream.isolation import SUSPENDED, IsolatedMonitor
from driftwire.models.stream.keys import ALL_KEYS, OtherKeys, ShardKeys
from driftwire.models.stream.messages import Tick
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.tables import Deletion

MAX_SLICE_LENGTH = 65_536  # records passed to the monitor at once, which bounds its scratch memory
MIN_OUTPUT_ROW_COUNT = 20_000  # that `replay` accumulates, to amortise the cost of a SQL transaction
_MAX_TIME = int(np.iinfo(np.int64).max)

type Effect = Subject | Deletion  # of a command: a subject that it accepted, or a key that it deleted


class Pipeline:
    """Results accumulate until `drain_output`, which must be called before `snapshot`."""

    def __init__(
        self, spec: MonitorSpec[Any], config: MonitorConfig[Any], grafana_url: str, keys: ShardKeys = ALL_KEYS
    ) -> None:
        self.spec = spec
        self.keys = keys
        self._config = config
        self._has_irregularities = "irregularity" in spec.schema.names  # which the decoder reports by row
        self._create_key_state()
        self.tracker = IncidentTracker(grafana_url, self.monitor.normalize_concept)
        self.is_backfilling = False  # the latest records came from an archive
        self._deferred_commands: list[Command] = []  # dated ahead of the last tick; the next tick or record bounds them
        self._effects: list[Effect] = []
        self._output = PipelineOutput()

    def process_batch(self, batch: pa.RecordBatch) -> list[Effect]:
        """Take rows of `spec.pipeline_schema`, in order of arrival."""
        for rows in _split_by_row_type(batch):
            if rows["command"].null_count:
                if self._deferred_commands:
                    self._apply_deferred_commands(max(self._clocks.wall_time, rows["time"][0].as_py()))
                if admission := self._clocks.admit(rows):
                    self._process_admission(admission)
                else:
                    self._process_records(rows)
            else:
                for command in _decode_commands(rows):
                    self._receive_command(command)
        if self._clocks.needs_pruning:
            self._clocks.prune(self.monitor.get_record_counts())
        return self._drain_effects()

    def process_after_overflow(self, batch: pa.RecordBatch) -> list[Effect]:
        """Like `process_batch`, but late records are reported, since a full reorder buffer has made them late."""
        previous_count = self._output.irregular_counts["late"]
        effects = self.process_batch(batch)
        if late_count := self._output.irregular_counts["late"] - previous_count:
            for first in batch.filter(batch["command"].is_null()).slice(0, 1).to_pylist():
                loss = Loss(first[self.spec.key], "buffer_overflow", first["time"], first["id"], late_count)
                self._apply_findings(self._losses.add_losses([loss]))
        return effects

    def process_tick(self, tick: Tick) -> list[Effect]:
        self._clocks.wall_time = tick.time
        self._apply_deferred_commands(tick.time)
        self._process_admission(self._clocks.release(tick.time + MAX_SKEW))
        for finding in [*self.monitor.drain_findings(tick.time), *self._losses.process_tick(tick.elapsed)]:
            self.tracker.apply_finding(finding)
        return self._drain_effects()

    def drain_output(self) -> PipelineOutput:
        self._collect_tracker_output()
        output, self._output = self._output, PipelineOutput()
        return output

    def replay(self, batches: Iterable[pa.RecordBatch]) -> Iterator[PipelineOutput]:
        """Process a finite input. The last output has the final statuses; no partial window is closed.

        The input is sorted by time, so no record can be ahead of its key's clock or behind it.
        """
        self._apply_deferred_commands(_MAX_TIME)
        self._process_admission(self._clocks.release(_MAX_TIME))
        last_time = 0
        for batch in batches:
            for rows in _split_by_row_type(batch):
                last_time = rows["time"][-1].as_py()
                if rows["command"].null_count:
                    self._process_records(rows)
                else:
                    for command in _decode_commands(rows):
                        self._apply_command(command)
            if len(self._output.rows) >= MIN_OUTPUT_ROW_COUNT:
                yield self.drain_output()
        self._output.rows += self.monitor.drain_statuses()
        self._apply_findings(self.monitor.drain_findings(last_time))
        yield self.drain_output()

    def copy_keys(self, source: Pipeline, keys: Container[str]) -> None:
        self._copy_key_state(source, keys)
        self.tracker.copy_keys(source.tracker, keys)
        self.is_backfilling |= source.is_backfilling
        self._deferred_commands += [each for each in source._deferred_commands if each not in self._deferred_commands]

    def snapshot(self) -> State:
        return self.monitor.snapshot() | {
            "clocks": self._clocks.snapshot(),
            "losses": self._losses.snapshot(),
            "deferred_commands": self._deferred_commands,
            "tracker": self.tracker.snapshot(),
            "is_backfilling": self.is_backfilling,
        }

    def restore(self, state: State) -> None:
        self.monitor.restore(state)
        self._clocks.restore(state["clocks"])
        self._losses.restore(state["losses"])
        self._deferred_commands = msgspec.convert(state["deferred_commands"], list[Command])
        self.tracker.restore(state["tracker"])
        self.is_backfilling = state["is_backfilling"]

    def _create_key_state(self) -> None:
        self.monitor = IsolatedMonitor(self.spec.create_monitor(self._config), self.spec)
        self._clocks = KeyClocks(self.spec)
        self._losses = LossMonitor(self.spec.key)

    def _copy_key_state(self, source: Pipeline, keys: Container[str]) -> None:
        self.monitor.copy_keys(source.monitor, keys)
        self._clocks.copy_keys(source._clocks, keys)
        self._losses.copy_keys(source._losses, keys)

    def _drain_effects(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects

    def _receive_command(self, command: Command) -> None:
        wall_time, key = self._clocks.wall_time, getattr(command, self.spec.key)
        if self.tracker.has_applied(command):
            return
        if key and not command.incident and (loss := self._clocks.find_stale_loss(key, command.time, command.id)):
            self._output.irregular_counts["stale"] += 1
            self._apply_findings(self._losses.add_losses([loss]))
        elif self._deferred_commands or (wall_time and command.time > wall_time + MAX_SKEW):
            self._deferred_commands.append(command)
        else:
            self._apply_command(command)

    def _apply_deferred_commands(self, max_time: int) -> None:
        commands, self._deferred_commands = self._deferred_commands, []
        for command in commands:
            self._apply_command(replace(command, time=min(command.time, max_time)))

    def _apply_command(self, command: Command) -> None:
        self._process_admission(self._clocks.release(command.time))
        if command.action == "delete":
            self._delete_key(command)
            return
        accepted_subjects = self.tracker.apply_command(command)
        for subject in accepted_subjects:
            is_stream_of_key = subject.key and subject.topic  # the only `feed` subject that a monitor raises
            if subject.kind != FEED_KIND or is_stream_of_key or subject.problem == SUSPENDED:
                self.monitor.accept(subject)
            elif subject.problem == "stale" and command.incident:  # an `accept` of a whole model is about its drift
                self._clocks.reset_clock(subject.key)
        self._effects += accepted_subjects
        self._apply_findings(self.monitor.drain_findings(command.time))

    def _delete_key(self, command: Command) -> None:
        """Only the key's own shard records the command, so that its row shows that the deletion is complete."""
        key = getattr(command, self.spec.key)
        if not key or key not in self.keys or self.tracker.has_applied(command):
            return
        self.tracker.apply_command(command)
        self._output.rows += self.monitor.drain_statuses()  # the database takes no earlier rows after the deletion
        source = copy.copy(self)  # the other keys move to new arrays, so that no freed slot retains this key's data
        self._create_key_state()
        self._copy_key_state(source, OtherKeys(key))
        self._collect_tracker_output()
        deletion = Deletion(self.spec.key, key)
        self._output.rows.append(deletion)
        self._effects.append(deletion)

    def _collect_tracker_output(self) -> None:
        incident_rows, alerts = self.tracker.drain()
        self._output.rows += incident_rows
        self._output.alerts += alerts

    def _process_admission(self, admission: Admission) -> None:
        if admission.counts:
            self._output.irregular_counts += admission.counts
            self._output.record_count += len(admission.losses)
            for finding in self._losses.add_losses(admission.losses):
                self.tracker.apply_finding(finding)
        for records in _split_by_row_type(admission.records):
            self._process_records(records)

    def _process_records(self, records: pa.RecordBatch) -> None:
        self.is_backfilling = records["backfill"][0].is_valid
        results = self.monitor.process_batch(records)
        self._output.record_count += len(records)
        self._output.rows += results.rows
        self._output.irregular_counts += results.counts
        if self._has_irregularities and records["irregularity"].null_count < len(records):
            self._output.irregular_counts.update(records["irregularity"].drop_null().to_pylist())
        self._apply_findings(results.findings)
        self._apply_findings(self._losses.add_losses(results.losses))

        def get_latest_time(subject: Subject) -> int | None:
            time: int | None = pc.max(records["time"].filter(pc.equal(records[self.spec.key], subject.key))).as_py()
            return time

        if self._losses.has_episodes:
            self._apply_findings(self._losses.advance_event_time(pc.max(records["time"]).as_py(), get_latest_time))
        self.tracker.expire_mutes(get_latest_time)

    def _apply_findings(self, findings: list[Finding]) -> None:
        for finding in findings:
            self.tracker.apply_finding(finding, is_backfill=self.is_backfilling)


def _decode_commands(rows: pa.RecordBatch) -> list[Command]:
    return [msgspec.json.decode(command, type=Command) for command in rows["command"].to_pylist()]


def _split_by_row_type(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yield slices that each hold only commands, only live records or only backfilled records."""
    boundaries = {*range(0, len(batch), MAX_SLICE_LENGTH), len(batch)}
    for column in (batch["command"], batch["backfill"]):
        if 0 < column.null_count < len(batch):
            is_set = column.is_valid().to_numpy(zero_copy_only=False)
            boundaries.update((np.flatnonzero(np.diff(is_set)) + 1).tolist())
    for start, end in pairwise(sorted(boundaries)):
        yield batch if end - start == len(batch) else batch.slice(start, end - start)
