"""CPU time of `MarginMonitor.process_batch` for each prediction, once every model has warmed up."""

import argparse
import resource
import time

import numpy as np

from benchmarks.tables import print_table
from driftwire.models.runtime.state import pack_state
from tests.models.margins.streams import create_batch, create_monitor


def generate_predictions(rng: np.random.Generator, first_id: int, count: int, model_count: int):
    margin, norm = rng.standard_normal(count), rng.integers(20, 400, count)
    numbers = first_id + np.arange(count)
    return create_batch(
        margin,
        first_id=first_id,
        time_step=1000,
        model=np.char.add("model-", (numbers % model_count).astype(str)),
        variance=norm * rng.uniform(0.3, 0.5, count),
        squared_norm=norm,
        predicted=np.where(margin > 0, "positive", "negative"),
        segment=rng.choice(["web", "ios", "android"], count),
        version="v1",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000, help="to time, after the warm-up")
    parser.add_argument("--models", type=int, nargs="+", default=[1, 100, 5000])
    args = parser.parse_args()
    rng, start_time = np.random.default_rng(0), time.process_time()
    create_monitor().observe(generate_predictions(rng, 0, 1000, 1))
    print(f"first batch, with any compilation: {time.process_time() - start_time:.1f} s")
    rows = [["Models", "Warm-up, µs", "Then, µs", "Batch of 10, µs", "Snapshot, MB", "Peak memory, MB"]]
    for model_count in args.models:
        monitor, first_id, microseconds = create_monitor(), 0, []
        warmup_count = max(300 * model_count, 5000)
        for record_count, batch_length in ((warmup_count, 5000), (args.records, 5000), (5000, 10)):
            cpu_seconds = 0.0
            for _ in range(record_count // batch_length):
                batch = generate_predictions(rng, first_id, batch_length, model_count)
                start_time = time.process_time()
                monitor.process_batch(batch)
                cpu_seconds += time.process_time() - start_time
                first_id += batch_length
            microseconds.append(1e6 * cpu_seconds / record_count)
        warmup_cost, steady_cost, small_batch_cost = microseconds
        costs = [f"{warmup_cost:.2f}", f"{steady_cost:.2f}", f"{10 * small_batch_cost:.0f}"]
        snapshot_megabytes = len(pack_state(monitor.snapshot())) / 1e6
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        rows.append([model_count, *costs, f"{snapshot_megabytes:.1f}", f"{peak_megabytes:.0f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
