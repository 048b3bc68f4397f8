"""Prints the results of `evaluate concepts` as text tables, JSON or CSV."""

import math
from collections.abc import Callable, Sequence

import msgspec

from driftwire.agents.formatting import format_count, format_list
from driftwire.agents.terminal import escape_controls, print_columns, print_csv, print_json
from driftwire.models.experiments.concept_drift.correlation import SIGNIFICANCE_LEVEL, CorrelationSummary
from driftwire.models.experiments.concept_drift.methods import EXPECTED_SIGNS
from driftwire.models.experiments.concept_drift.results import ConceptCorrelation, GroupResult, StudyResult
from driftwire.models.experiments.concept_drift.study import format_date_range
from driftwire.models.times import format_time

type _Formatter = Callable[[GroupResult], str]

_MAX_GROUP_COLUMNS = 12
_MAX_LISTED_CONCEPTS = 3


def print_study_json(study: StudyResult) -> None:
    times = {"start": format_time(study.start), "end": format_time(study.end)}
    print_json(msgspec.to_builtins(study) | times | {"expected_signs": EXPECTED_SIGNS})


def print_correlations_csv(study: StudyResult) -> None:
    header = [field.encode_name for field in msgspec.structs.fields(ConceptCorrelation)]
    print_csv([header, *map(msgspec.structs.astuple, study.correlations)])


def print_study(study: StudyResult, bin_counts: Sequence[int]) -> None:
    _print_overview(study)
    overall = [result for result in study.group_results if result.grouped_by == "all"]
    print(
        f"\nTable 1: mean Spearman correlation of the significant concepts (their share, at p < {SIGNIFICANCE_LEVEL})"
    )
    _print_by_bin_count(overall, lambda result: _format_significant(result.signal))
    print("\nShuffled control: each concept's edits in a random order of time")
    _print_by_bin_count(overall, lambda result: _format_significant(result.shuffled))
    print("\nSwapped control: other concepts' edits")
    _print_by_bin_count(overall, lambda result: _format_significant(result.swapped))
    print("\nMean correlation of all concepts: signal, shuffled, swapped")
    _print_by_bin_count(overall, _format_means)

    n = bin_counts[len(bin_counts) // 2]
    for grouped_by in ("documents", "concept type", "edit type"):
        results = [result for result in study.group_results if (result.grouped_by, result.bin_count) == (grouped_by, n)]
        if results:
            print(f"\nTable 1 by {grouped_by}, at n = {n}")
            _print_by_group(results)
    print(
        "\nSpearman correlation of frequency with mean cosine similarity: "
        f"{_format_correlation(study.frequency_similarity_rho)} over {format_count(len(study.stability), 'concept')}"
    )


def _print_overview(study: StudyResult) -> None:
    print(f"{format_count(study.document_count, 'document')} from {format_date_range(study.start, study.end - 1)}.")
    vocabulary_size = format_count(study.vocabulary_size, "concept")
    print(f"The vocabulary has {vocabulary_size}, and idf's N counts the {study.idf_total}.")
    studied_count = format_count(len(study.studied_concepts), "concept")
    print(f"Studied: {studied_count}, against a signal whose rows cover {study.period_description}.")
    for reason, concepts in study.omitted_concepts.items():
        names = format_list(concepts, _MAX_LISTED_CONCEPTS)
        print(escape_controls(f"Left out, {reason}: {len(concepts):,} ({names})"))
    print("A good method has correlations of the sign beside its name, and beyond those of the controls.")


def _print_by_bin_count(results: list[GroupResult], format_cell: _Formatter) -> None:
    _print_table(results, lambda result: f"n = {result.bin_count}", format_cell)


def _print_by_group(results: list[GroupResult]) -> None:
    groups = list(dict.fromkeys(result.group for result in results))
    _print_table(
        [result for result in results if result.group in groups[:_MAX_GROUP_COLUMNS]],
        lambda result: result.group,
        lambda result: f"{_format_significant(result.signal)} of {result.signal.concept_count}",
    )
    if len(groups) > _MAX_GROUP_COLUMNS:
        print(f"  --json has {len(groups) - _MAX_GROUP_COLUMNS:,} more")


def _print_table(results: list[GroupResult], format_heading: _Formatter, format_cell: _Formatter) -> None:
    """Print a row for each method, and a column for each distinct heading."""
    header = ["", *dict.fromkeys(map(format_heading, results))]
    rows = []
    for method, sign in EXPECTED_SIGNS.items():
        cells = [format_cell(result) for result in results if result.method == method]
        rows.append([f"{method} ({'+' if sign > 0 else '-'})", *cells])
    alignments = "<" + ">" * (len(header) - 1)
    print_columns([header, *rows], alignments)


def _format_means(result: GroupResult) -> str:
    return " ".join(_format_correlation(summary.mean) for summary in (result.signal, result.shuffled, result.swapped))


def _format_significant(summary: CorrelationSummary) -> str:
    share = f"({summary.share_significant:.0%})" if summary.concept_count else "(—)"
    return f"{_format_correlation(summary.mean_of_significant)} {share:>5}"


def _format_correlation(rho: float) -> str:
    return "    —" if math.isnan(rho) else f"{rho:+.2f}"
