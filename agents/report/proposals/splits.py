"""Proposes to split a tag whose frequent neighbours form two groups that have nothing else in common."""

from collections.abc import Iterator

import numpy as np

from driftwire.agents.formatting import quote_names
from driftwire.agents.report.proposals.contexts import CorpusContexts, compute_shares
from driftwire.agents.report.proposals.proposal import Proposal, to_examples

# These constants were chosen on the streams in docs/methods/concepts.md.
_WINDOW_COUNT = 4  # the latest bins, in each of which both senses must be present
_MIN_NEIGHBOUR_SHARE = 0.05
_MIN_LEADING_SHARE = 0.15  # of each sense's most frequent neighbour
_MIN_SENSE_SIZE, _MAX_LISTED_SIZE = 2, 4  # neighbours
_MAX_UNRELATED_SIMILARITY = 0.03  # the cosine between the contexts of two neighbours of different senses
_EXAMPLES_PER_SENSE = 2


def propose_splits(contexts: CorpusContexts) -> Iterator[Proposal]:
    for name in contexts.names:
        windows = contexts.windows[name][-_WINDOW_COUNT:]
        if len(windows) < _WINDOW_COUNT:
            continue
        shares = compute_shares(windows)
        neighbours = [each for each in shares if shares[each] >= _MIN_NEIGHBOUR_SHARE and each in contexts.indices]
        senses = [group for group in _group_neighbours(contexts, name, neighbours) if len(group) >= _MIN_SENSE_SIZE]
        if len(senses) != 2 or any(shares[sense[0]] < _MIN_LEADING_SHARE for sense in senses):
            continue
        # Stories and seasons follow each other, while senses coexist.
        if not all(sense[0] in window.neighbours for window in windows for sense in senses):
            continue
        rows = contexts.select_examples(name)
        sense_rows = [[row for row in rows if set(sense) & set(row.neighbours)] for sense in senses]
        examples = to_examples([row for each in sense_rows for row in each[:_EXAMPLES_PER_SENSE]] or rows[:1])
        senses = [sense[:_MAX_LISTED_SIZE] for sense in senses]
        first, second = (f"{quote_names(sense)} (the first in {shares[sense[0]]:.0%} or more)" for sense in senses)
        evidence = f"Its recent documents have two unrelated groups of neighbours: {first}; and {second}."
        document_count = contexts.document_counts[name]
        impact = round(document_count * min(shares[sense[0]] for sense in senses))
        yield Proposal("split", contexts.corpus, name, None, document_count, impact, evidence, senses, examples)


def _group_neighbours(contexts: CorpusContexts, name: str, neighbours: list[str]) -> list[list[str]]:
    """Return the connected components of the graph that links neighbours with related contexts, apart from `name`."""
    indices = [contexts.indices[neighbour] for neighbour in neighbours]
    vectors = contexts.vectors[indices]
    vectors[:, contexts.indices[name]] = 0
    vectors[range(len(indices)), indices] = [contexts.compute_idf(neighbour) for neighbour in neighbours]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    is_connected = np.linalg.matrix_power(vectors @ vectors.T > _MAX_UNRELATED_SIMILARITY, len(indices))
    components = dict.fromkeys(tuple(np.flatnonzero(row).tolist()) for row in is_connected)
    return [[neighbours[index] for index in component] for component in components]
