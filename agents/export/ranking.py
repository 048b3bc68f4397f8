"""Scores each record by how well it fits an incident's explanation. A higher score is more affected."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse, special, stats

from driftwire.models.concept_names import normalize_concept
from driftwire.models.decoding.casts import find_valid_rows
from driftwire.models.inputs.text.formats import FORMAT_BITS
from driftwire.models.inputs.text.tokenizer import PAIR_FLAG, create_tokenizer, hash_terms, tokenize
from driftwire.models.margins.score_kinds.outputs import Outputs

type Scores = NDArray[np.float64]
type Explanation = Mapping[str, Any]

# These are chosen by hand.
_SHARE_FLOOR = 0.01  # added to each share of a ratio
_SEGMENT_WEIGHT = 4.0  # as a log-likelihood ratio
_FEEDBACK_ROUND_COUNT = 2
_FEEDBACK_SHARE = 0.5  # of the affected records: the best of them, which define the next round's centroid
_MIN_FEEDBACK_COUNT = 5


def score_documents(records: pa.RecordBatch, explanation: Explanation) -> Scores:
    """Sum the changes in share of a document's tags. Each concept of a corpus incident counts one."""
    changes = [*explanation.get("gained", ()), *explanation.get("lost", ())]
    weights = {change["concept"]: change["after"] - change["before"] for change in changes}
    weights |= dict.fromkeys(filter(None, [*explanation.get("concepts", ()), explanation.get("successor")]), 1.0)
    weights = {normalize_concept(concept): weight for concept, weight in weights.items()}
    tag_sets = (set(map(normalize_concept, tags)) for tags in records["concepts"].to_pylist())
    return np.array([math.fsum(weights.get(tag, 0.0) for tag in tags) for tags in tag_sets])


def score_outputs(records: pa.RecordBatch, outputs: Outputs, explanation: Explanation) -> Scores:
    """Approximate the log-likelihood ratio of the shifted outputs against the baseline.

    If only the accuracy fell, the least confident predictions are the likeliest to be wrong.
    """
    if moved_labels := explanation.get("moved_labels"):
        return _score_moved_labels(records, moved_labels)
    variances, norms = (records[name].to_numpy(zero_copy_only=False) for name in ("variance", "squared_norm"))
    confidences = np.where(np.isnan(variances), outputs.margins, outputs.margins / np.sqrt(variances))
    values = {
        "margin": outputs.margins,
        "confidence": confidences,
        "spread": np.abs(_to_normal_scores(confidences)),
        "novelty": variances / norms,
        "variance": variances,
        "length": norms,
    }
    shifts = {signal["name"]: signal["shift"] for signal in explanation.get("signals", ())}
    if shifts.keys() & {"margin", "confidence"}:  # the spread of the shifted records is then about another centre
        shifts.pop("spread", None)
    if "classes" not in explanation or "accuracy" in explanation:
        shifts.setdefault("confidence", -1.0)
    scores = sum((shift * _to_normal_scores(values[name]) for name, shift in shifts.items()), np.zeros(len(records)))
    for key, names in (("classes", outputs.classes), ("genres", records["genre"])):
        if shares := explanation.get(key):
            before, after = shares["before"], shares["after"]
            scores += [_compute_log_ratio(before.get(name, 0), after.get(name, 0)) for name in names.to_pylist()]
    if segment := explanation.get("segment"):
        scores += [_SEGMENT_WEIGHT * (name == segment) for name in records["segment"].to_pylist()]
    return scores


def score_inputs(records: pa.RecordBatch, explanation: Explanation) -> Scores:
    """Broken texts are recognised by their format. Other changes are found from the examples and the terms."""
    is_example = np.isin(records["id"].to_pylist(), [example["id"] for example in explanation["examples"]])
    affected_count = max(explanation["share"], explanation["share_before"]) * len(records)
    if explanation["field"] == "embedding":
        return _apply_feedback(_build_embedding_matrix(records), is_example.astype(float), affected_count)

    terms, formats = _tokenize_texts(records["text"].fill_null("").to_pylist())
    change, details = explanation["change"], explanation["details"]
    if change in FORMAT_BITS:
        return np.asarray((formats["formats"] >> FORMAT_BITS[change] & 1) * find_valid_rows(records["text"]), float)
    if change == "truncated":
        column, limit = (
            ("length", details["characters"]) if "characters" in details else ("word_count", details["words"])
        )
        return np.asarray(formats[column] == limit, float)
    direction = -1 if change == "vanished_topic" else 1
    weights = {
        max(hashes, key=lambda each: each & PAIR_FLAG): direction * _compute_log_ratio(term["before"], term["after"])
        for term in explanation["terms"]
        if (hashes := hash_terms(term["term"]))
    }
    scores = np.array([math.fsum(weights.get(term, 0.0) for term in text_terms) for text_terms in terms])
    return _apply_feedback(_build_term_matrix(terms), scores + is_example * (1 + np.ptp(scores)), affected_count)


def _score_moved_labels(records: pa.RecordBatch, labels: Sequence[Explanation]) -> Scores:
    """Favour a high probability of a label that is now predicted more often, and an uncertain one of any other."""
    has_risen = {
        each["name"]: each["has_share_moved"] and each["share"]["after"] > each["share"]["before"] for each in labels
    }
    rows = zip(records["score_names"].to_pylist(), records["score_values"].to_pylist(), strict=True)
    return np.array(
        [
            math.fsum(
                value if has_risen[name] else 1 - abs(2 * value - 1)
                for name, value in zip(names or (), values or (), strict=True)
                if name in has_risen
            )
            for names, values in rows
        ]
    )


def _apply_feedback(vectors: Any, scores: Scores, affected_count: float) -> Scores:
    """Rocchio's relevance feedback: score each row of `vectors` against the centred mean of the best ones so far."""
    mean = vectors.mean(axis=0)
    for _ in range(_FEEDBACK_ROUND_COUNT):
        best = np.argsort(-scores, kind="stable")[: max(int(_FEEDBACK_SHARE * affected_count), _MIN_FEEDBACK_COUNT)]
        if len(best := best[scores[best] > scores.min()]):
            scores = vectors @ (vectors[best].mean(axis=0) - mean)
    return scores


def _tokenize_texts(texts: Sequence[str]) -> tuple[list[list[int]], NDArray[np.void]]:
    """Return each text's terms and format, as the input monitor finds them."""
    tokenizer, terms = create_tokenizer(), []
    tokens = tokenizer.tokens[0]
    formats = np.zeros(len(texts), [(name, np.int64) for name in ("formats", "length", "word_count")])
    for index, text in enumerate(texts):
        data = np.frombuffer(text.encode(), np.uint8)
        tokenize(tokenizer, data, 0, len(data))
        terms.append(tokens["terms"]["hash"][: tokens["term_count"]].tolist())
        formats[index] = tokens["formats"], tokens["length"], tokens["word_count"]
    return terms, formats


def _build_term_matrix(terms: Sequence[Sequence[int]]) -> Any:
    """Return sparse tf-idf rows of unit length, over the terms that several texts have."""
    rows = np.repeat(np.arange(len(terms)), list(map(len, terms)))
    flat_terms = np.array([term for text_terms in terms for term in text_terms], np.int64)
    _, columns, counts = np.unique(flat_terms, return_inverse=True, return_counts=True)
    weights = (np.log((len(terms) + 1) / counts) * (counts > 1))[columns]
    norms = np.sqrt(np.bincount(rows, weights**2, len(terms)))
    values = np.divide(weights, norms[rows], out=np.zeros(len(weights)), where=weights > 0)
    return sparse.csr_array((values, (rows, columns)), (len(terms), len(counts) + 1))


def _build_embedding_matrix(records: pa.RecordBatch) -> NDArray[np.float32]:
    """Return rows of unit length. One that lacks the most frequent number of dimensions is zero."""
    vectors = records["embedding"].to_numpy(zero_copy_only=False)
    [(dimension_count, _)] = Counter(len(each) for each in vectors if each is not None).most_common(1) or [(1, 0)]
    matrix = np.zeros((len(vectors), dimension_count), np.float32)
    for row, vector in zip(matrix, vectors, strict=True):
        if vector is not None and len(vector) == dimension_count:
            row[:] = vector / (np.linalg.norm(vector.astype(np.float64)) or 1)
    return matrix


def _to_normal_scores(values: Scores) -> Scores:
    """A missing value gets zero."""
    ranks = stats.rankdata(values, nan_policy="omit")
    return np.asarray(np.nan_to_num(special.ndtri(ranks / (np.isfinite(values).sum() + 1))))


def _compute_log_ratio(share_before: float, share_after: float) -> float:
    return math.log((share_after + _SHARE_FLOOR) / (share_before + _SHARE_FLOOR))
