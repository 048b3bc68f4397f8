"""Proposes to merge two tags. Similar contexts alone are weak evidence, since siblings have them too."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from driftwire.agents.formatting import format_count, quote_names
from driftwire.agents.report.proposals.contexts import CorpusContexts
from driftwire.agents.report.proposals.names import Relation, find_punctuation_variants
from driftwire.agents.report.proposals.proposal import Proposal, to_examples

# These constants were chosen on the streams in docs/methods/concepts.md. A similarity is a cosine of contexts.
_MIN_RELATED_SIMILARITY = 0.5  # for two related names
_MIN_UNRELATED_SIMILARITY = 0.95  # for any two names, if they are seldom on one document
_MIN_UNRELATED_DOCUMENT_COUNT = 150
_MIN_UNRELATED_NEIGHBOUR_COUNT, _MIN_NEIGHBOUR_SHARE = 4, 0.1  # in common
_MAX_EXCLUSIVE_SHARE = 0.01
_MIN_INSEPARABLE_SHARE = 0.97
_MAX_MERGE_COUNT = 500  # for each corpus; bounds the queries for examples
_LISTED_NEIGHBOUR_COUNT, _EXAMPLES_PER_CONCEPT = 3, 2

type _Merge = tuple[str, str, str]  # the target, the concept to merge into it, and the evidence


def propose_merges(contexts: CorpusContexts) -> Iterator[Proposal]:
    """Yield the strongest evidence first. No concept is merged twice, or into one that is itself merged earlier."""
    merged: set[str] = set()
    merges = [*_find_renames(contexts), *_find_used_alike(contexts), *_find_variants(contexts)]
    for target, name, evidence in merges[:_MAX_MERGE_COUNT]:
        if name in merged or target in merged:
            continue
        merged.add(name)
        rows = [row for each in (name, target) for row in contexts.select_examples(each, _EXAMPLES_PER_CONCEPT)]
        document_count = contexts.document_counts[name]
        impact = min(document_count, contexts.document_counts[target])
        yield Proposal("merge", contexts.corpus, name, target, document_count, impact, evidence, [], to_examples(rows))


def _find_renames(contexts: CorpusContexts) -> Iterator[_Merge]:
    for incident in contexts.select_renames():
        if (successor := incident.explanation["successor"]) in contexts.document_counts:
            yield successor, incident.concept, incident.summary


def _find_used_alike(contexts: CorpusContexts) -> Iterator[_Merge]:
    similarities, names, shares = _compute_similarities(contexts), contexts.names, contexts.shares
    for (target, name), relation in contexts.related_names.items():
        if target in shares and name in shares:
            similarity = similarities[contexts.indices[target], contexts.indices[name]]
            if similarity >= _MIN_RELATED_SIMILARITY:
                yield target, name, f"{_describe_similarity(contexts, target, name, similarity)}, and {relation.value}."

    for target in names:
        for name, share in shares[target].items():
            min_share = min(share, shares.get(name, {}).get(target, 0))
            if min_share >= _MIN_INSEPARABLE_SHARE and contexts.indices[name] > contexts.indices[target]:
                amount = "all" if min_share == 1 else f"at least {int(100 * min_share)}%"
                yield target, name, f"Each is on {amount} of the other’s recent documents."

    for row, column in np.argwhere(np.triu(similarities >= _MIN_UNRELATED_SIMILARITY, 1)).tolist():
        target, name = names[row], names[column]
        if (
            contexts.document_counts[name] >= _MIN_UNRELATED_DOCUMENT_COUNT
            and max(shares[target].get(name, 0), shares[name].get(target, 0)) < _MAX_EXCLUSIVE_SHARE
            and len(_list_common_neighbours(contexts, target, name, _MIN_NEIGHBOUR_SHARE))
            >= _MIN_UNRELATED_NEIGHBOUR_COUNT
        ):
            evidence = _describe_similarity(contexts, target, name, similarities[row, column])
            yield target, name, f"{evidence}, but seldom with each other."


def _find_variants(contexts: CorpusContexts) -> Iterator[_Merge]:
    """Yield variants in punctuation, which need no context, so that a misspelling is found at its first use."""
    for target, name in islice(find_punctuation_variants(contexts.document_counts), _MAX_MERGE_COUNT):
        count = format_count(contexts.document_counts[target], "document")
        yield target, name, f"{quote_names([target])} has {count}, and {Relation.PUNCTUATION.value}."


def _compute_similarities(contexts: CorpusContexts) -> NDArray[np.float32]:
    """Return the cosine of each pair of contexts, without the two concepts' own dimensions."""
    vectors = contexts.vectors
    squared_norms = (vectors**2).sum(axis=1, keepdims=True) - vectors[:, : len(vectors)] ** 2
    norm_products = np.sqrt((squared_norms * squared_norms.T).clip(np.finfo(np.float32).eps))
    return np.asarray((vectors @ vectors.T / norm_products).clip(max=1))


def _list_common_neighbours(contexts: CorpusContexts, first: str, second: str, min_share: float) -> list[str]:
    """Return those above `min_share` in both contexts, the most informative first."""
    shares = {name: min(share, contexts.shares[second].get(name, 0)) for name, share in contexts.shares[first].items()}
    names = [name for name, share in shares.items() if share > min_share]
    return sorted(names, key=lambda name: -shares[name] * contexts.compute_idf(name))


def _describe_similarity(contexts: CorpusContexts, target: str, name: str, similarity: float) -> str:
    neighbours = _list_common_neighbours(contexts, target, name, 0)[:_LISTED_NEIGHBOUR_COUNT]
    return f"Both appear with {quote_names(neighbours)} (similarity {similarity:.2f})"
