"""Correlates every method's change scores, at every bin count, with the signal and with two controls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from driftwire.models.batches import sort_by_time
from driftwire.models.classifiers.validation import (
    check_not_empty,
    create_argument_error,
    validate_integer,
    validate_list,
)
from driftwire.models.concepts.options import ConceptOptions, IdfTotal
from driftwire.models.concepts.rows import ConceptWindow
from driftwire.models.concepts.vocabulary import Vocabulary
from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.concept_drift.correlation import (
    SpearmanResult,
    compute_spearman,
    summarise_correlations,
)
from driftwire.models.experiments.concept_drift.methods import (
    METHODS,
    BinScores,
    collect_monitor_windows,
    compute_bin_scores,
)
from driftwire.models.experiments.concept_drift.results import (
    ConceptCorrelation,
    ConceptStability,
    GroupResult,
    StudyResult,
)
from driftwire.models.experiments.concept_drift.sampling import STRATA, get_stratum, sample_concepts
from driftwire.models.experiments.concept_drift.signal import CumulativeEdits, Signal, SignalRow
from driftwire.models.experiments.concept_drift.vectors import Integers, TemporalVectors
from driftwire.models.options import Options
from driftwire.models.times import format_time

type Group = tuple[str, str]  # `grouped_by` and `group` of a GroupResult
type GroupedCorrelations = dict[tuple[Group, str, int], list[SpearmanResult]]  # by group, method and bin count
type EditsByType = dict[str | None, list[CumulativeEdits]]  # None stands for all types

STABILITY_BIN_COUNT = 12  # chosen by hand
_STABILITY_CONCEPTS_PER_STRATUM = 321  # a third of the paper's 964 concepts
_ALL_CONCEPTS = ("all", "all")

# A concept's scores are correlated with its true edits, then with its shuffled and swapped controls.
_CONTROL_COUNT = 20  # of each type; chosen by hand
_SIGNAL_ROWS = slice(1)
_SHUFFLED_ROWS = slice(1, 1 + _CONTROL_COUNT)
_SWAPPED_ROWS = slice(1 + _CONTROL_COUNT, None)


class StudyOptions(Options, frozen=True, kw_only=True):
    bin_counts: tuple[int, ...] = (6, 12, 24, 52, 100)  # the paper's
    exclude: tuple[str, ...] = ()  # glob patterns for concepts that count as neighbours but are not studied
    per_stratum: int | None = None  # the size of a random sample from each stratum; None for all concepts
    idf_total: IdfTotal | None = None
    per_day: bool = False  # use edit rates, because a longer bin has more edits regardless of drift
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_not_empty("bin_counts", len(self.bin_counts))
        validate_integer("each of bin_counts", min(self.bin_counts), 1)
        validate_integer("seed", self.seed, 0)
        if self.per_stratum is not None:
            validate_integer("per_stratum", self.per_stratum, 1)


def run_study(
    documents: pa.RecordBatch, edits: Sequence[SignalRow], design: StudyOptions, options: ConceptOptions
) -> StudyResult:
    """`documents` is one corpus, with the columns of `batches.DOCUMENTS`."""
    edits = validate_list("edits", edits, "SignalRows")
    _check_arguments(documents, edits, design, options)
    vocabulary = Vocabulary(options)
    is_excluded = Vocabulary(replace(options, ignore=(*options.ignore, *design.exclude))).is_ignored

    @cache
    def get_key(tag: str) -> str:
        return "" if vocabulary.is_ignored(tag) else vocabulary.normalize_tag(tag)

    signal = Signal(edits, vocabulary.normalize_tag)
    documents = sort_by_time(documents)
    times = documents["time"].to_numpy()
    start_row, end_row = _find_overlapping_rows(times, signal)
    vectors = TemporalVectors(
        times[start_row:end_row],
        documents["concepts"][start_row:end_row],
        key=get_key,
        min_documents=options.vocabulary_threshold,
        idf_total=design.idf_total,
    )
    concepts, omitted = sample_concepts(signal.concepts, vectors, is_excluded, design.per_stratum, design.seed)
    if not concepts:
        reasons = "; ".join(f"{reason}: {len(names)}" for reason, names in omitted.items())
        raise DriftwireError(f"none of the signal's concepts can be studied ({reasons})")

    # Documents from before the signal's start serve as the monitor's warm-up.
    windows = collect_monitor_windows(documents[:end_row], options, concepts, get_key)
    start, end = int(times[start_row]), int(times[end_row - 1]) + 1
    concept_edits = _generate_controls(signal, concepts, signal.compute_block_edges(start, end), design.seed)
    grouped, correlations = _correlate_concepts(concept_edits, signal.concept_types, vectors, windows, design)

    sample = sample_concepts(vectors.vocabulary, vectors, is_excluded, _STABILITY_CONCEPTS_PER_STRATUM, design.seed)
    stability = _compute_stability(vectors, sample.selected)
    similarities = np.array([point.similarity for point in stability])
    frequencies = np.array([[point.document_count for point in stability]])
    return StudyResult(
        start=start,
        end=end,
        period_description=signal.period_description,
        document_count=end_row - start_row,
        vocabulary_size=len(vectors.vocabulary),
        idf_total=vectors.idf_total,
        studied_concepts=concepts,
        omitted_concepts=omitted,
        group_results=_summarise_groups(grouped, design.bin_counts),
        correlations=correlations,
        stability=stability,
        frequency_similarity_rho=float(compute_spearman(similarities, frequencies).rho[0]),
    )


def _check_arguments(documents: pa.RecordBatch, edits: Sequence[object], design: object, options: object) -> None:
    if not isinstance(documents, pa.RecordBatch) or not {"time", "concepts"} <= set(documents.schema.names):
        raise create_argument_error("documents", "an Arrow RecordBatch with time and concepts columns", documents)
    check_not_empty("documents", len(documents))
    for index, row in enumerate(edits):
        if not isinstance(row, SignalRow):
            raise create_argument_error(f"edits[{index}]", "a SignalRow", row)
    if not isinstance(design, StudyOptions):
        raise create_argument_error("design", "a StudyOptions", design)
    if not isinstance(options, ConceptOptions):
        raise create_argument_error("options", "a ConceptOptions", options)


def _find_overlapping_rows(times: Integers, signal: Signal) -> tuple[int, int]:
    """Return the half-open range of the ascending `times` that the signal covers."""
    start_row, end_row = times.searchsorted([signal.start, signal.end]).tolist()
    if start_row == end_row:
        raise DriftwireError(
            f"no document falls in the signal's time, {format_date_range(signal.start, signal.end)}; "
            f"they run from {format_date_range(times[0], times[-1])}"
        )
    return start_row, end_row


def format_date_range(start: int, end: int) -> str:
    return " to ".join(format_time(time)[: len("YYYY-MM-DD")] for time in (start, end))


def _generate_controls(
    signal: Signal, concepts: list[str], block_edges: Integers, seed: int
) -> Iterator[tuple[str, EditsByType]]:
    """Yield each concept with its true edits, followed by its shuffled controls and its swapped controls."""
    rng = np.random.default_rng(seed)
    true_edits = {
        edit_type: [signal.accumulate_edits(concept, edit_type) for concept in concepts]
        for edit_type in (None, *signal.edit_types)
    }
    for index, concept in enumerate(concepts):
        other_indices = rng.permutation(np.delete(np.arange(len(concepts)), index))[:_CONTROL_COUNT]
        edits_by_type = {}
        for edit_type, edits in true_edits.items():
            shuffled = [edits[index].shuffle_blocks(block_edges, rng) for _ in range(_CONTROL_COUNT)]
            swapped = [edits[other_index] for other_index in other_indices]
            edits_by_type[edit_type] = [edits[index], *shuffled, *swapped]
        yield concept, edits_by_type


def _correlate_concepts(
    concept_edits: Iterator[tuple[str, EditsByType]],
    concept_types: Mapping[str, str],
    vectors: TemporalVectors,
    windows: Mapping[str, list[ConceptWindow]],
    design: StudyOptions,
) -> tuple[GroupedCorrelations, list[ConceptCorrelation]]:
    grouped: GroupedCorrelations = defaultdict(list)
    correlations = []
    for concept, edits_by_type in concept_edits:
        document_count = len(vectors.get_document_times(concept))
        concept_groups = [_ALL_CONCEPTS, ("documents", get_stratum(document_count))]
        if concept in concept_types:
            concept_groups.append(("concept type", concept_types[concept]))

        for n in design.bin_counts:
            bin_scores = compute_bin_scores(vectors, concept, n, windows[concept])
            for edit_type, method, result in _correlate_scores(bin_scores, edits_by_type, design.per_day):
                groups = concept_groups if edit_type is None else [("edit type", edit_type)]
                for group in groups:
                    grouped[group, method, n].append(result)
                rho, p_value = float(result.rho[0]), float(result.p_value[0])
                if edit_type is None and not np.isnan(rho):
                    correlations.append(ConceptCorrelation(concept, document_count, method, n, rho, p_value))
    return grouped, correlations


def _correlate_scores(
    bin_scores: Iterator[BinScores], edits_by_type: EditsByType, per_day: bool
) -> Iterator[tuple[str | None, str, SpearmanResult]]:
    """Yield the result for each edit type and method."""
    for edges, scores_by_method in bin_scores:
        for edit_type, series in edits_by_type.items():
            edit_counts = np.array([edits.count_in_bins(edges, per_day) for edits in series])
            for method, scores in scores_by_method.items():
                yield edit_type, method, compute_spearman(scores, edit_counts)


def _summarise_groups(grouped: GroupedCorrelations, bin_counts: Sequence[int]) -> list[GroupResult]:
    fixed_groups = [_ALL_CONCEPTS, *(("documents", stratum) for stratum in STRATA)]
    other_groups = sorted({group for group, _, _ in grouped}.difference(fixed_groups))
    group_results = []
    for group, method, n in product(fixed_groups + other_groups, METHODS, bin_counts):
        results = grouped.get((group, method, n), [])
        summaries = (summarise_correlations(results, rows) for rows in (_SIGNAL_ROWS, _SHUFFLED_ROWS, _SWAPPED_ROWS))
        group_results.append(GroupResult(*group, method, n, *summaries))
    return group_results


def _compute_stability(vectors: TemporalVectors, concepts: list[str]) -> list[ConceptStability]:
    points = []
    for concept in concepts:
        similarities = vectors.flexible_bins(concept, STABILITY_BIN_COUNT).cosine()
        if not np.isnan(similarities).all():
            document_count = len(vectors.get_document_times(concept))
            points.append(ConceptStability(concept, document_count, float(np.nanmean(similarities))))
    return points
