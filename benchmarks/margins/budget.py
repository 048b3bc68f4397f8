"""False incidents on in-control streams, against the number that `false_alarm_every` allows."""

import argparse

import numpy as np
from scipy.signal import lfilter

from benchmarks.margins.harness import collect_openings
from benchmarks.tables import print_table
from driftwire.models.margins.warmup import WARMUP_LENGTH
from driftwire.models.times import DAY
from tests.models.margins.streams import apply_random_signs, create_monitor

RECORDS_PER_DAY = 2000


def create_generators(rng: np.random.Generator, count: int) -> dict:
    indices = np.arange(count)

    def generate_noise():
        return rng.standard_normal(count)

    def generate_margins(deviations):
        return apply_random_signs(rng, 4 + deviations)[:, None]

    def generate_with_fields(field_count):
        norm = np.exp(5 + 0.7 * generate_noise())
        variance = norm**0.9 * np.exp(0.1 * generate_noise())
        return np.column_stack([generate_noise() * norm**0.4, variance, norm])[:, :field_count]

    return {
        "independent": lambda: generate_margins(generate_noise()),
        "with `variance`": lambda: generate_with_fields(2),
        "and `squared_norm`": lambda: generate_with_fields(3),
        "ties": lambda: generate_margins(generate_noise().round()),
        "heavy tails": lambda: generate_margins(rng.standard_cauchy(count)),
        "lag-one correlation 0.2": lambda: generate_margins(lfilter([0.98], [1, -0.2], generate_noise())),
        "lag-one correlation 0.8": lambda: generate_margins(lfilter([0.6], [1, -0.8], generate_noise())),
        "runs of 20": lambda: generate_margins(generate_noise())[indices // 20] + 0.01 * generate_noise()[:, None],
        "slow fluctuation": lambda: generate_margins(generate_noise() + lfilter([0.1], [1, -0.95], generate_noise())),
        "daily cycle": lambda: generate_margins(
            generate_noise() + 0.3 * np.sin(2 * np.pi * (indices / RECORDS_PER_DAY + rng.random()))
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--budgets", type=int, nargs="+", default=[2000, 20_000, 200_000], help="values of false_alarm_every"
    )
    parser.add_argument("--records", type=int, default=4_000_000, help="for each kind of stream and interval")
    parser.add_argument("--length", type=int, default=40_000, help="of one model's stream")
    parser.add_argument("--detector", default="cusum")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    run_count, rng = args.records // args.length, np.random.default_rng(args.seed)
    expected_counts = [f"{run_count * (args.length - WARMUP_LENGTH) / interval:.0f}" for interval in args.budgets]
    rows = [["Stream", *(f"1 in {interval:,}" for interval in args.budgets)], ["*allowed*", *expected_counts]]
    for name, generate_run in create_generators(rng, args.length).items():
        monitors = (create_monitor(str(interval), margin_detector=args.detector) for interval in args.budgets)
        openings = (
            collect_openings(monitor, (generate_run() for _ in range(run_count)), DAY // RECORDS_PER_DAY)
            for monitor in monitors
        )
        rows.append([name, *(sum(map(len, by_run)) for by_run in openings)])
    print_table(rows)


if __name__ == "__main__":
    main()
