"""The user's mapping from topics to concepts, and a tagger that finds its topics in text."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

from ahocorasick_rs import AhoCorasick, MatchKind

from driftwire.models.concept_names import normalize_concept

# Chinese and Japanese have no spaces, so each of their characters is a token. Hyphens only separate tokens.
_CJK_CHARACTERS = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W_{_CJK_CHARACTERS}]+|[^\s_\-\u2010\u2011]")
_ACRONYM = re.compile(r"[A-Z]{1,4}")
_LOOKUP_CACHE_SIZE = 2**17  # distinct topics; chosen by hand


class Taxonomy:
    """A topic may map to several concepts. A concept maps to itself, unless it is also a topic.

    >>> taxonomy = Taxonomy([("NYPD", "Police"), ("cops", "Police")])
    >>> taxonomy.get_concepts(" Cops "), taxonomy.get_concepts("Tea")
    (('Police',), ('Tea',))
    >>> taxonomy.find_topics("The NYPD's helicopters")
    ['NYPD']
    """

    def __init__(self, pairs: Iterable[tuple[str, str]], *, fold_case: bool = True, keep_unmapped: bool = True) -> None:
        self.has_hits = self.has_misses = False  # whether any lookup or search has found a topic, and any has not
        self._fold_case = fold_case
        self._keep_unmapped = keep_unmapped
        # A dict with None values is an ordered set.
        self._concepts_by_topic: dict[str, dict[str, None]] = {}  # by normalized topic
        self._concepts_by_uri: dict[str, dict[str, None]] = {}  # URIs that differ only in case are different topics
        self._topics: dict[str, None] = {}
        pairs = list(pairs)
        for topic, concept in pairs:
            self._concepts_by_topic.setdefault(self._normalize(topic), {})[concept] = None
            if "://" in topic:
                self._concepts_by_uri.setdefault(topic, {})[concept] = None
            self._topics |= {topic: None, concept: None}
        for _, concept in pairs:
            self._concepts_by_topic.setdefault(self._normalize(concept), {concept: None})
        self.get_concepts: Callable[[str | int], tuple[str, ...]] = lru_cache(_LOOKUP_CACHE_SIZE)(
            self._look_up_concepts
        )

    def find_topics(self, text: str) -> list[str]:
        """Return the topics that occur as whole words, each once. Among overlapping ones, the leftmost longest wins."""
        matcher, topics_by_pattern = self._matcher
        tokens = _tokenize(text)
        exact_tokens = set(tokens)
        matches = matcher.find_matches_as_indexes(self._join_tokens(tokens))
        pattern_indices = dict.fromkeys(index for index, _, _ in matches)
        # An acronym must match in case, or "us" and "who" would tag most texts with US and WHO.
        topics = [
            topic
            for index in pattern_indices
            for topic in topics_by_pattern[index]
            if topic in exact_tokens or not _ACRONYM.fullmatch(topic)
        ]
        self.has_misses |= not topics
        return topics

    def _look_up_concepts(self, topic: str | int) -> tuple[str, ...]:
        concepts = self._concepts_by_topic.get(self._normalize(str(topic)))
        if concepts is None:
            self.has_misses = True
            return (str(topic),) if self._keep_unmapped else ()
        self.has_hits = True
        return tuple(self._concepts_by_uri.get(str(topic), concepts))

    def _normalize(self, topic: str) -> str:
        return normalize_concept(topic, self._fold_case)

    def _join_tokens(self, tokens: list[str]) -> str:
        """Pad each token with a space on both sides, so that matches are whole tokens and can be adjacent."""
        text = f" {'  '.join(tokens)} "
        return text.casefold() if self._fold_case else text

    @cached_property
    def _matcher(self) -> tuple[AhoCorasick, list[list[str]]]:
        topics_by_pattern: dict[str, list[str]] = {}
        for topic in self._topics:
            if tokens := _tokenize(topic):
                topics_by_pattern.setdefault(self._join_tokens(tokens), []).append(topic)
        return AhoCorasick(list(topics_by_pattern), MatchKind.LeftmostLongest), list(topics_by_pattern.values())


def _tokenize(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))
