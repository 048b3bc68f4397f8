"""Maps tags, as producers spell them, to concept ids."""

import fnmatch
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from driftwire.models.concept_names import normalize_concept
from driftwire.models.concepts.array_types import NO_INDEX, Integers
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.runtime.hash_table import HashIndex
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.state import State

OVER_LIMIT = -2  # the id of a new tag in a vocabulary that has reached `concept_limit`
_NOT_CACHED = -3
MAX_SPELLINGS = 10  # stored for each concept, besides its name; chosen by hand


class Vocabulary:
    """One corpus's live concepts, with ids in order of first appearance. A concept's name is its first spelling."""

    def __init__(self, options: ConceptOptions) -> None:
        self.names: list[str] = []  # by concept id
        self.spellings: dict[int, list[str]] = {}  # by concept id: those other than the name
        self._options = options
        self._ids_by_key: dict[str, int] = {}
        self._ids_by_spelling = HashIndex()  # a cache that avoids normalising known spellings
        self._ignore_pattern = self._compile_patterns(options.ignore)
        self._watch_pattern = self._compile_patterns(options.watch)

    def encode_tags(self, tags: pa.Array) -> Integers:
        """Return each tag's concept id, adding new concepts. A blank or ignored tag gives NO_INDEX."""
        concept_ids = self._ids_by_spelling.get(hash_strings(tags), _NOT_CACHED)
        uncached_indices = np.flatnonzero(concept_ids == _NOT_CACHED)
        if len(uncached_indices):
            encoded = tags.take(uncached_indices).dictionary_encode()
            distinct_tags = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
            new_spellings: dict[str, int] = {}
            distinct_ids = np.array([self._add_tag(tag, new_spellings) for tag in distinct_tags])
            concept_ids[uncached_indices] = distinct_ids[encoded.indices.to_numpy()]
            self._ids_by_spelling.update(new_spellings)
        return concept_ids

    def get_name(self, concept_id: int) -> str:
        return self.names[concept_id]

    def find_id(self, tag: str) -> int:
        """Return NO_INDEX if `tag` is not a spelling of a live concept."""
        return self._ids_by_key.get(self.normalize_tag(tag), NO_INDEX)

    def normalize_tag(self, tag: str) -> str:
        return normalize_concept(tag, self._options.fold_case)

    def is_ignored(self, tag: str) -> bool:
        return bool(self._options.ignore and self._ignore_pattern.match(self.normalize_tag(tag)))

    def is_watched(self, tag: str) -> bool:
        return not self._options.watch or bool(self._watch_pattern.match(self.normalize_tag(tag)))

    def retain_concepts(self, concept_ids: list[int]) -> None:
        """Remove all other concepts. Each remaining one's new id is its index in `concept_ids`."""
        names = [self.names[old_id] for old_id in concept_ids]
        spellings = {
            new_id: self.spellings[old_id] for new_id, old_id in enumerate(concept_ids) if old_id in self.spellings
        }
        self.restore({"names": names, "spellings": spellings})

    def snapshot(self) -> State:
        return {"names": self.names, "spellings": dict(sorted(self.spellings.items()))}

    def restore(self, state: State) -> None:
        self.names, self.spellings = state["names"], state["spellings"]
        self._ids_by_key = {self.normalize_tag(name): concept_id for concept_id, name in enumerate(self.names)}
        self._ids_by_spelling = HashIndex()
        self._ids_by_spelling.update({name: concept_id for concept_id, name in enumerate(self.names)})
        self._ids_by_spelling.update({tag: concept_id for concept_id, tags in self.spellings.items() for tag in tags})

    def _add_tag(self, tag: str, new_spellings: dict[str, int]) -> int:
        """Return the id of an uncached tag. If its spelling is now stored, also add it to `new_spellings`."""
        key = self.normalize_tag(tag)
        if not key or self._ignore_pattern.match(key):
            return NO_INDEX
        concept_id = self._ids_by_key.get(key)
        if concept_id is None:
            if len(self.names) >= self._options.concept_limit:
                return OVER_LIMIT
            concept_id = self._ids_by_key[key] = new_spellings[tag] = len(self.names)
            self.names.append(tag)
        elif len(spellings := self.spellings.setdefault(concept_id, [])) < MAX_SPELLINGS:
            spellings.append(tag)
            new_spellings[tag] = concept_id
        return concept_id

    def _compile_patterns(self, patterns: Sequence[str]) -> re.Pattern[str]:
        """Return a regular expression over keys. Only `*` and `?` are wildcards, since tags can contain brackets."""
        alternatives = [fnmatch.translate(self.normalize_tag(pattern).replace("[", "[[]")) for pattern in patterns]
        return re.compile("|".join(alternatives) or "(?!)")  # with no patterns, match nothing
