"""False incidents on streams with recurring patterns, and the delay to a lasting drop on top of each."""

import argparse

import numpy as np

from benchmarks.tables import print_table
from tests.models.margins.traffic import PATTERNS, generate_traffic, measure_incidents

LEARNING_DAYS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", choices=list(PATTERNS), help="default: all")
    parser.add_argument("--rate", type=int, default=1000, help="predictions a day, apart from bursts")
    parser.add_argument("--days", type=int, default=90, help="before the drop")
    parser.add_argument("--drop-days", type=int, default=21)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, years = np.random.default_rng(args.seed), args.runs * (args.days - LEARNING_DAYS) / 365
    rows = [["Pattern", f"False incidents in {years:.1f} years", "Median delay", "Worst delay", "Resolved wrongly"]]
    for name in args.patterns or PATTERNS:
        streams = (
            generate_traffic(rng, PATTERNS[name], args.rate, args.days, args.drop_days) for _ in range(args.runs)
        )
        outcomes = [measure_incidents(stream, LEARNING_DAYS) for stream in streams]
        delays = [outcome.page_delay for outcome in outcomes]
        false_count = sum(outcome.false_incident_count for outcome in outcomes)
        wrong_count = sum(outcome.resolution_count > 0 for outcome in outcomes)
        rows.append([name, false_count, f"{np.median(delays):,.0f}", f"{max(delays):,.0f}", wrong_count])
    print_table(rows)


if __name__ == "__main__":
    main()
