"""Formats the results of `evaluate margins` as Markdown tables."""

from collections.abc import Mapping

from driftwire.agents.experiments.genre_shift.evaluation import Evaluation
from driftwire.agents.terminal import escape_controls
from driftwire.models.experiments.genre_shift.lost_case import Recovery
from driftwire.models.experiments.genre_shift.summary import (
    PAPER_PAIR_COUNT,
    PAPER_VARIANCE_FASTER_COUNTS,
    MethodSummary,
)

_MIN_COLUMN_WIDTH = 3  # some Markdown parsers need three hyphens under a heading


def format_evaluation(evaluation: Evaluation) -> str:
    paper_counts = ", ".join(f"of {method} on {count}" for method, count in PAPER_VARIANCE_FASTER_COUNTS.items())
    rates = evaluation.false_alarm_rates
    paragraphs = [
        _format_delays("abrupt", evaluation.abrupt),
        f"On the paper's {PAPER_PAIR_COUNT} pairs, VARIANCE was ahead {paper_counts}.",
        _format_delays("gradual", evaluation.gradual),
        "Runs without a shift that alarmed:",
        _format_table([list(rates), [_format_percent(rate) for rate in rates.values()]]),
    ]
    for task, recoveries in evaluation.truecasing.items():
        paragraphs += [f"Entity F1 in {escape_controls(task)}:", _format_recoveries(recoveries)]
    return "\n\n".join(paragraphs)


def _format_delays(shift: str, summaries: Mapping[str, MethodSummary]) -> str:
    variance = summaries["VARIANCE"]
    rows = [["Method", *variance.mean_delay_by_task, "All", "Missed", "Early", "VARIANCE ahead", "Behind"]]
    for method, summary in summaries.items():
        delays = [f"{delay:,.0f}" for delay in (*summary.mean_delay_by_task.values(), summary.mean_delay)]
        rates = [_format_percent(summary.miss_rate), _format_percent(summary.early_alarm_rate)]
        pair_counts = [str(summary.variance_faster_count), str(summary.variance_slower_count)]
        rows.append([method, *delays, *rates, *(["", ""] if summary is variance else pair_counts)])
    title = f"Mean examples from {shift} shifts to their alarms, on {variance.pair_count} pairs of domains:"
    return f"{title}\n\n{_format_table(rows)}"


def _format_recoveries(recoveries: Mapping[str, Recovery]) -> str:
    rows = [["Domain", "Clean", "Upper-cased", "Truecased", "Regained", "With background", "Regained"]]
    for domain, recovery in recoveries.items():
        values = (
            recovery.original_f1,
            recovery.upper_case_f1,
            recovery.truecased_f1,
            recovery.recovered_fraction,
            recovery.background_f1,
            recovery.background_recovered_fraction,
        )
        rows.append([domain, *map(_format_percent, values)])
    return _format_table(rows)


def _format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"


def _format_table(rows: list[list[str]]) -> str:
    rows = [[escape_controls(cell) for cell in row] for row in rows]
    widths = [max(_MIN_COLUMN_WIDTH, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows)
