"""Recognises the findings that an edit of the mapping causes, so that they open no incident.

The detectors still see the change and take the new context as the reference, so no concept loses its state.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from driftwire.models.incidents.findings import Finding
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.state import State

# These are chosen by hand.
_MAX_ONSET_DELAY = 200  # documents of a concept after an edit; the onset of a gradual change is this imprecise
_MAX_EDIT_COUNT = 16  # that are remembered

type Hashes = NDArray[np.uint64]


class _Edit(NamedTuple):
    name_hashes: Hashes  # of the topics and concepts in the pairs that were added or removed
    times: dict[str, int]  # by corpus: that of its last document under the earlier mapping


class MappingEdits:
    """The pair ("", "") stands for dropping unmapped tags, so adding or removing it affects every name."""

    def __init__(self, mapping: Sequence[tuple[str, str]], normalize: Callable[[str], str]) -> None:
        self._normalize = normalize
        self._pair_hashes = self._hash_names(name for pair in mapping for name in pair).reshape(-1, 2)
        self._edits: list[_Edit] = []

    def filter_finding(self, finding: Finding, count_documents: Callable[[str, int, int], int]) -> Finding:
        """An opening that an edit explains becomes a resolution, so that its updates reach no earlier incident."""
        if self._explains(finding, count_documents):
            return replace(finding, change="resolved", summary="An edit of the mapping has changed its context.")
        return finding

    def _explains(self, finding: Finding, count_documents: Callable[[str, int, int], int]) -> bool:
        """`count_documents` takes a concept and two times. A later change of an edited concept is not explained."""
        corpus, concept = finding.subject.key, finding.subject.concept
        if not self._edits or finding.change != "opened" or concept is None:
            return False
        explanation = finding.explanation
        neighbours = [each["concept"] for side in ("gained", "lost") for each in explanation.get(side, ())]
        hashes = self._hash_names(["", concept, explanation.get("successor", ""), *neighbours])
        return any(
            corpus in edit.times
            and np.isin(hashes, edit.name_hashes).any()
            and count_documents(concept, edit.times[corpus], finding.onset) <= _MAX_ONSET_DELAY
            for edit in self._edits
        )

    def copy_keys(self, source: MappingEdits, keys: Container[str]) -> None:
        for edit in source._edits:
            if times := {corpus: time for corpus, time in edit.times.items() if corpus in keys}:
                self._edits.append(_Edit(edit.name_hashes, times))

    def snapshot(self) -> State:
        return {"pair_hashes": self._pair_hashes, "edits": [edit._asdict() for edit in self._edits]}

    def restore(self, state: State, last_times: Mapping[str, int]) -> None:
        """Any difference from the stored mapping is a new edit, as of each corpus's time in `last_times`."""
        self._edits = [_Edit(**edit) for edit in state["edits"]]
        stored_pairs, pairs = (set(map(tuple, each.tolist())) for each in (state["pair_hashes"], self._pair_hashes))
        if changed_pairs := stored_pairs ^ pairs:
            edit = _Edit(np.unique(np.array(list(changed_pairs), np.uint64)), dict(last_times))
            self._edits = [*self._edits, edit][-_MAX_EDIT_COUNT:]

    def _hash_names(self, names: Iterable[str]) -> Hashes:
        return hash_strings(pa.array([self._normalize(name) for name in names], pa.string()))
