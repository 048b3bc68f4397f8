"""Measures the error that `neighbour_limit` causes in the detectors' scores, against its largest value.

python -m benchmarks.concepts.neighbour_limit DOCUMENTS.jsonl.gz
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.files.decoding import decode_file
from driftwire.agents.settings import load_settings
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.rows import ConceptStatus, ConceptWindow

MAX_LIMIT = 4096
COMPARED_LIMITS = (1024, 256, 64)


def compute_scores(batches: list[pa.RecordBatch], neighbour_limit: int) -> dict[str, NDArray[np.float64]]:
    # No concept is watched, so no incident resets a baseline, and runs differ only in the limit.
    monitor = ConceptMonitor(ConceptOptions(neighbour_limit=neighbour_limit, watch=("no such concept",)))
    windows = [row for batch in batches for row in monitor.process_batch(batch).rows]
    margins = [row.context_margin for row in windows if isinstance(row, ConceptWindow)]
    changes = [row.change for row in monitor.drain_statuses() if isinstance(row, ConceptStatus)]
    return {"context margin": np.array(margins, float), "change": np.array(changes, float)}


def main(path: Path) -> None:
    decoder = build_decoder(load_settings())
    batches = [decoded.batch for _, decoded in decode_file(path, "documents", decoder, get_current_time())]
    expected_scores = compute_scores(batches, MAX_LIMIT)
    for limit in COMPARED_LIMITS:
        for name, scores in compute_scores(batches, limit).items():
            errors = np.abs(scores - expected_scores[name])
            print(
                f"{limit} neighbours, {name}: mean error {np.nanmean(errors):.3f}, "
                f"99th percentile {np.nanquantile(errors, 0.99):.3f} "
                f"(standard deviation of the score {np.nanstd(expected_scores[name]):.2f})"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
