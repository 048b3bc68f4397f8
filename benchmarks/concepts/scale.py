"""Measures the concept monitor's CPU time and memory on generated documents whose tags follow Zipf's law.

python -m benchmarks.concepts.scale --documents 300000 --tags 30 --concepts 70000
"""

import argparse
import resource
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from driftwire.models.batches import DOCUMENTS
from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import MINUTE

RANK_OFFSET = 10  # a tag's probability is proportional to 1 / (rank + RANK_OFFSET); chosen by hand


def generate_batches(
    document_count: int, tag_count: int, concept_count: int, batch_size: int
) -> Iterator[pa.RecordBatch]:
    random, names = np.random.default_rng(0), pa.array([f"Concept {rank}" for rank in range(concept_count)])
    offsets = np.arange(batch_size + 1, dtype=np.int32) * tag_count
    corpora, nulls = pa.repeat("news", batch_size), pa.nulls(batch_size, pa.string())
    for start in range(0, document_count, batch_size):
        quantiles = random.random(batch_size * tag_count)
        ranks = (RANK_OFFSET * (1 + concept_count / RANK_OFFSET) ** quantiles - RANK_OFFSET).astype(np.int64)
        tag_lists = pa.ListArray.from_arrays(offsets, names.take(ranks))
        indices = np.arange(start, start + batch_size)
        ids = pa.array(indices).cast(pa.string())
        yield pa.record_batch(
            [indices * MINUTE, ids, corpora, tag_lists, nulls, nulls, pa.nulls(batch_size, pa.uint32())], DOCUMENTS
        )


def compile_kernels() -> None:
    monitor = ConceptMonitor(ConceptOptions())
    monitor.process_batch(next(generate_batches(1000, 4, 100, 1000)))
    ConceptMonitor(ConceptOptions()).restore(unpack_state(pack_state(monitor.snapshot())))


def measure_processing(monitor: ConceptMonitor, batches: Iterator[pa.RecordBatch]) -> None:
    microseconds_per_document, finding_count = [], 0
    for batch in batches:
        start_time = time.process_time()
        finding_count += len(monitor.process_batch(batch).findings)
        microseconds_per_document.append((time.process_time() - start_time) / len(batch) * 1e6)
    peak_mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    fifths = ", ".join(f"{part.mean():.1f}" for part in np.array_split(microseconds_per_document, 5))
    print(
        f"{np.mean(microseconds_per_document):.1f} microseconds a document (by fifths: {fifths}); "
        f"peak {peak_mebibytes:.0f} MiB; {finding_count} findings"
    )


def measure_snapshot(monitor: ConceptMonitor) -> None:
    start_time = time.process_time()
    packed = pack_state(monitor.snapshot())
    snapshot_seconds = time.process_time() - start_time
    ConceptMonitor(ConceptOptions()).restore(unpack_state(packed))
    restore_seconds = time.process_time() - start_time - snapshot_seconds
    print(f"snapshot of {len(packed) / 1e6:.1f} MB in {snapshot_seconds:.2f} s, restored in {restore_seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"documents": 300_000, "tags": 30, "concepts": 70_000, "batch": 5000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    compile_kernels()
    monitor = ConceptMonitor(ConceptOptions())
    batches = generate_batches(arguments.documents, arguments.tags, arguments.concepts, arguments.batch)
    measure_processing(monitor, batches)
    measure_snapshot(monitor)


if __name__ == "__main__":
    main()
