"""How often `replay --fail-on warning` fails a candidate, on generated evaluation sets that are sorted by class.

python -m benchmarks.margins.gate [SEED_COUNT]
"""

import sys

from driftwire.agents.gate.candidates import replay_candidates
from driftwire.agents.gate.verdict import GateResult
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import load_settings
from driftwire.agents.sources import decode_source
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.decoding.decoder import Decoder
from tests.labelled_streams import generate_evaluation

ROW_COUNTS = (300, 1000, 3000)
UNLABELLED = {"has_labels": False}
# Each case has the arguments of both models, the candidate's own, and whether the two predict the same rows.
CASES = {
    "equivalent": ({}, {}, True),
    "equivalent, other rows": ({}, {}, False),
    "equivalent, no labels": (UNLABELLED, {}, True),
    "equivalent, other rows with texts, no labels": (UNLABELLED | {"topic_share": 0}, {}, False),
    "5.5 points less accurate": ({}, {"noise": 1.9}, True),
    "5.5 points less accurate, other rows": ({}, {"noise": 1.9}, False),
    "12 points less accurate": ({}, {"noise": 3.1}, True),
    "12 points less accurate, other rows": ({}, {"noise": 3.1}, False),
    "logits 20% smaller, no labels": (UNLABELLED, {"scale": 0.8}, True),
    "a class from 50% to 66%, no labels": (UNLABELLED, {"bias": 2.0}, True),
    "a new topic in 30% of other rows": (UNLABELLED | {"topic_share": 0}, {"topic_share": 0.3}, False),
}


def is_failed(candidate, reference, settings):
    """Run the gate as `replay` does, without writing its files."""
    [spec] = [spec for spec in get_monitor_specs() if "predictions" in spec.streams]
    chunks = decode_source(candidate, "predictions", Decoder(), get_current_time())
    batches, result = (spec.conform_batch(chunk.decoded.batch) for chunk in chunks), GateResult("warning")
    for output in replay_candidates(spec, batches, reference, settings, result):
        result.add_rows(output.rows)
    assert not result.obstacles
    return bool(result.failures)


def main(seed_count=50):
    settings = load_settings({})
    print("candidate", *ROW_COUNTS, sep=" | ")
    for case_index, (name, (shared, own, has_same_rows)) in enumerate(CASES.items()):
        cells = []
        for count in ROW_COUNTS:
            run_count = seed_count * ROW_COUNTS[1] // max(count, ROW_COUNTS[1])  # fewer runs of the largest sets
            failure_count = 0
            for seed in range(2000 * case_index, 2000 * case_index + 2 * run_count, 2):
                reference = generate_evaluation(seed, seed, count, **shared)
                candidate = generate_evaluation(
                    seed + (not has_same_rows), seed + 1, count, model="new", **shared | own
                )
                failure_count += is_failed(candidate, reference, settings)
            cells.append(f"{failure_count} of {run_count}")
        print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
