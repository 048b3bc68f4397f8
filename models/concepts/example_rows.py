"""Selects the example documents that are stored: each concept's first, and the last of some of its flexible bins."""

import numpy as np
import pyarrow as pa

from driftwire.models.concepts.array_types import Integers, Records
from driftwire.models.concepts.rows import ConceptExample
from driftwire.models.concepts.state import CorpusState

# These constants were chosen by hand. Most bins belong to a few frequent concepts, which need no example from each.
_FIRST_BIN_COUNT = 4
_BIN_INTERVAL = 16


def build_example_rows(
    state: CorpusState, corpus_name: str, batch: pa.RecordBatch, windows: Records, first_new_id: int
) -> tuple[Integers, list[ConceptExample]]:
    """Return the examples from `batch`, which must be the history's newest documents, and their history indices.

    `windows` are the flexible bins that `batch` closed, and the concepts from `first_new_id` on are new in it.
    """
    history, names, length = state.history, state.vocabulary.names, int(state.corpus["history_length"])
    first_document = length - len(batch)
    first_mention = history.offsets[first_document]
    mentioned_ids = history.concept_ids[first_mention : history.offsets[length]]
    new_mentions = np.flatnonzero(mentioned_ids >= first_new_id)
    new_ids, indices = np.unique(mentioned_ids[new_mentions], return_index=True)
    first_documents = history.offsets[:length].searchsorted(first_mention + new_mentions[indices], "right") - 1

    windows = windows[(windows["number"] < _FIRST_BIN_COUNT) | (windows["number"] % _BIN_INTERVAL == 0)]
    documents = np.concatenate([first_documents, windows["last_document"]])
    concept_ids = np.concatenate([new_ids, windows["concept_id"]])
    first_numbers = state.concepts["retired_document_count"][new_ids] + 1
    numbers = np.concatenate([first_numbers, (windows["number"] + 1) * state.kernel_options.flexible_bin])
    neighbours: list[list[str]] = [[] for _ in new_ids]
    listed_ids = np.where(windows["neighbour_counts"] > 0, windows["neighbour_ids"], -1).tolist()
    for document, ids in zip(windows["last_document"].tolist(), listed_ids, strict=True):
        neighbours.append(
            [names[each] for each in sorted(set(ids).intersection(state.get_concept_ids(document).tolist()))]
        )

    selected = batch.select(["id", "title", "url"]).take(documents - first_document)
    columns = (
        [corpus_name] * len(documents),
        map(names.__getitem__, concept_ids.tolist()),
        numbers.tolist(),
        history.times[documents].tolist(),
        *(column.to_numpy(zero_copy_only=False).tolist() for column in selected.columns),
        neighbours,
    )
    return documents, list(map(ConceptExample._make, zip(*columns, strict=True)))
