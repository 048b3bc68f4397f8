"""The error of the estimated accuracy after exported records are labelled, on generated streams.

python -m benchmarks.margins.export_bias [SEED_COUNT]
"""

import json
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np

from driftwire.agents.sources import decode_source
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.batches import concat_batches, sort_by_time
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from tests.agents.command_line import get_output
from tests.labelled_streams import compute_accuracy, generate_truthful_predictions
from tests.streams import write_lines

ONSET, COUNT = 2000, 3500
SCENARIOS = {
    "new topic": {"share": 0.3},
    "low margins": {"share": 0.3, "has_new_topic": False, "affected_margin": 0.5},
}
EARLIER_LABEL_COUNTS = (0, 200)  # of random predictions before the onset


def decode_records(stream, records):
    chunks = decode_source(records, stream, Decoder(), get_current_time())
    return [chunk.decoded.batch for chunk in chunks]


def export_labels(labels, *arguments):
    get_output("export", *arguments, "--database", "results", "--out", "export.jsonl", "--overwrite")
    rows = map(json.loads, Path("export.jsonl").read_text().splitlines())
    return [row | {"label": labels[row["id"]]} for row in rows]


def measure_seed(seed, scenario):
    """For each case, yield the estimate's error, and whether the interval has the truth and an incident opened."""
    records, labels, _ = generate_truthful_predictions(seed, COUNT, change=range(ONSET, COUNT), **scenario)
    get_output("replay", "--predictions", write_lines(Path("p.jsonl"), records), "--out", "results", "--overwrite")
    incident_rows, random_rows = export_labels(labels, "router"), export_labels(labels, "--model", "router")
    arms = {
        "no export": [],
        "incident, first 100 rows": incident_rows[:100],
        "incident": incident_rows,
        "random": random_rows,
        "both": incident_rows + random_rows,
        "incident, unmarked": [row | {"driftwire_sample": None} for row in incident_rows],
    }
    truth, predictions = compute_accuracy(records[ONSET:], labels), decode_records("predictions", records)
    for earlier_count in EARLIER_LABEL_COUNTS:
        earlier = records[: ONSET : ONSET // earlier_count] if earlier_count else []
        earlier_labels = [{**record, "label": labels[record["id"]]} for record in earlier]
        history = sort_by_time(concat_batches(predictions + decode_records("labels", earlier_labels)))
        for arm, rows in arms.items():
            late_labels = [sort_by_time(batch) for batch in decode_records("labels", rows)]
            live_order = concat_batches([history, *late_labels])
            for order, batch in (("worker", live_order), ("replay", sort_by_time(live_order))):
                monitor = MarginMonitor(MarginOptions())
                findings = monitor.process_batch(batch).findings
                [status] = monitor.drain_statuses()
                if status.estimated_accuracy is not None:
                    is_covered = status.accuracy_low <= truth <= status.accuracy_high
                    has_incident = any(finding.subject.kind == "accuracy" for finding in findings)
                    yield (earlier_count, arm, order), (status.estimated_accuracy - truth, is_covered, has_incident)


def main(seed_count=40):
    print("change | earlier labels | labelled | order | estimates | bias | RMSE | coverage | accuracy incidents")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for name, scenario in SCENARIOS.items():
            results = defaultdict(list)
            for seed in range(seed_count):
                for key, values in measure_seed(seed, scenario):
                    results[key].append(values)
            for key, values in results.items():
                errors, coverage, incidents = np.array(values, float).T
                figures = f"{100 * errors.mean():+.1f} | {100 * np.sqrt(np.mean(errors**2)):.1f}"
                print(name, *key, len(errors), figures, f"{coverage.mean():.0%}", f"{incidents.mean():.0%}", sep=" | ")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
