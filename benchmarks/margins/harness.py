"""Runs many streams through one margin monitor."""

from collections.abc import Iterable

import numpy as np

from driftwire.models.incidents.findings import Finding
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.times import SECOND
from tests.models.margins.streams import create_batch, list_openings

FIELDS = ("margin", "variance", "squared_norm")


def collect_openings(
    monitor: MarginMonitor, runs: Iterable[np.ndarray], time_step: int = SECOND
) -> list[list[Finding]]:
    """Return the incidents that each run opens. A run has a row per prediction and one to three `FIELDS`."""
    batches = (
        create_batch(**dict(zip(FIELDS, run.T, strict=False)), model=str(number), time_step=time_step)
        for number, run in enumerate(runs)
    )
    return [list_openings(monitor.observe(batch)) for batch in batches]
