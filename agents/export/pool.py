"""Reads the records of a scope into a random sample of bounded size."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.export.scopes import Scope
from driftwire.agents.report.input_records import RecordSource
from driftwire.models.batches import concat_batches, replace_column
from driftwire.models.concept_names import normalize_concept
from driftwire.models.decoding.casts import to_mask
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.labels.sampling import compute_priorities


class Pool(NamedTuple):
    records: pa.RecordBatch  # in ascending order of priority, so any leading part is a random sample
    total_count: int  # of the scope's records
    is_dated: bool


def read_pool(sources: Sequence[RecordSource], scope: Scope, size: int, *, has_embeddings: bool) -> Pool:
    """Keep the `size` ids that the monitor retains longest for their labels, and then the scope's examples."""
    batches: list[pa.RecordBatch] = []
    total_count = buffered_count = 0
    is_dated = not scope.is_shuffled
    for source in sources:
        try:
            for batch in _read_scope(source, scope):
                if scope.stream == "predictions" and not has_embeddings:
                    batch = replace_column(batch, "embedding", pa.nulls(len(batch), batch["embedding"].type))
                is_dated &= batch["time"][0].as_py() != source.default_time
                batches.append(batch)
                total_count += len(batch)
                if (buffered_count := buffered_count + len(batch)) > 2 * size:
                    batches, buffered_count = [_reduce_batches(batches, scope, size)], size
        except TimeoutError:
            raise DriftwireError(f"reading {source.name} timed out, so nothing was exported") from None
    if not batches:
        names = " or ".join(source.name for source in sources)
        raise DriftwireError(
            f"{names} has no {scope.stream} of {scope.key!r} from that period: they may have expired, or need the "
            f"settings under which they were first read; --{scope.stream} FILE reads an archive instead"
        )
    return Pool(_reduce_batches(batches, scope, size), total_count, is_dated)


def _reduce_batches(batches: list[pa.RecordBatch], scope: Scope, size: int) -> pa.RecordBatch:
    """Of the records that have one id, the first is kept, as in the monitor."""
    records = concat_batches(batches)
    _, indices = np.unique(records["id"].dictionary_encode().indices.to_numpy(), return_index=True)
    ids = records["id"].take(indices)
    order = np.argsort(compute_priorities(ids), kind="stable")
    is_example = to_mask(pc.is_in(ids, pa.array(scope.example_ids, pa.string())))
    return records.take(indices[order[(np.arange(len(order)) < size) | is_example[order]]])


def _read_scope(source: RecordSource, scope: Scope) -> Iterator[pa.RecordBatch]:
    """Yield nonempty batches. A record without a timestamp is in the period unless its position precedes the onset."""
    onset_index, index = _find_onset_index(source, scope), 0
    for batch in _read_subject(source, scope):
        times = batch["time"].to_numpy()
        is_in_period = np.where(
            times == source.default_time,
            np.arange(index, index + len(batch)) >= onset_index,
            (times >= scope.start_time) & (times <= scope.end_time),
        )
        index += len(batch)
        if is_in_period.any():
            yield batch.filter(is_in_period)


def _find_onset_index(source: RecordSource, scope: Scope) -> int:
    """Return the number of the subject's records that precede the onset, in a file without timestamps."""
    if scope.trigger is None or source.path is None or source.path.is_fifo():
        return 0
    (trigger_id, count), index = scope.trigger, 0
    with closing(_read_subject(source, scope)) as batches:
        for batch in batches:
            if batch["time"][0].as_py() != source.default_time:
                break
            if (position := pc.index(batch["id"], trigger_id).as_py()) >= 0:
                return int(index + position + 1 - count)
            index += len(batch)
    return 0


def _read_subject(source: RecordSource, scope: Scope) -> Generator[pa.RecordBatch]:
    concepts = set(map(normalize_concept, scope.concepts))
    with closing(source.read_batches(scope.start_time)) as batches:
        for batch in batches:
            batch = batch.filter(pc.equal(batch["model" if scope.stream == "predictions" else "corpus"], scope.key))
            if scope.version is not None:
                batch = batch.filter(pc.equal(batch["version"].fill_null(""), scope.version))
            if concepts:
                tags = batch["concepts"].flatten()
                spellings = [tag for tag in pc.unique(tags).to_pylist() if normalize_concept(tag) in concepts]
                is_match = pc.is_in(tags, pa.array(spellings, pa.string()))
                batch = batch.take(pc.unique(pc.list_parent_indices(batch["concepts"]).filter(is_match)))
            if len(batch):
                yield batch
