"""Finds names that look like variants of each other. Inflections and stop words are English."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import combinations

_WORD = re.compile(r"[^\W_]+[+#]*")  # C, C++ and C# are three words
_SUFFIX = re.compile(r"(?<=\w{3})(?:ications?|ations?|ions?|ings?|i?ers?|ies|es|s|e|y)$")
_STOP_WORDS = frozenset(("and", "of", "the", "for"))
_MAX_GROUP_SIZE = 8  # a key that more names share says nothing about any two of them; chosen by hand
_MIN_ACRONYM_LENGTH = 3


class Relation(Enum):
    """How two names are related. Each value completes a sentence."""

    PUNCTUATION = "the names differ only in punctuation"
    INFLECTION = "the names are forms of the same words"
    ACRONYM = "one name abbreviates the other"


def find_punctuation_variants(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs with the same words in the same order. Each pair has the order of `names`.

    >>> list(find_punctuation_variants(["Globe & Mail", "C++", "Globe and Mail", "C", "1.10", "11.0", "?", "!"]))
    [('Globe & Mail', 'Globe and Mail')]
    """
    return _find_pairs((" ".join(_split_words(name)), name) for name in names)


def find_related_names(names: Iterable[str]) -> dict[tuple[str, str], Relation]:
    """Return the pairs that may be synonyms. Each pair has the order of `names`.

    >>> relations = find_related_names(["cnn", "forecast", "convolutional-neural-network", "forecasting"])
    >>> [relation.name for relation in relations.values()]
    ['ACRONYM', 'INFLECTION']
    """
    words_by_name = {
        name: [word for word in _split_words(name) if word not in _STOP_WORDS] for name in dict.fromkeys(names)
    }
    acronym_keys = (
        (words[0] if len(words) == 1 else "".join(word[0] for word in words), name)
        for name, words in words_by_name.items()
        if len(words) == 1 or len(words) >= _MIN_ACRONYM_LENGTH
    )
    relations = {
        pair: Relation.ACRONYM
        for pair in _find_pairs(acronym_keys)
        if sum(len(words_by_name[name]) == 1 for name in pair) == 1
    }
    stem_keys = (("".join(_SUFFIX.sub("", word) for word in words), name) for name, words in words_by_name.items())
    return relations | dict.fromkeys(_find_pairs(stem_keys), Relation.INFLECTION)


def _split_words(name: str) -> list[str]:
    return _WORD.findall(name.casefold().replace("&", " and "))


def _find_pairs(keyed_names: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    groups = defaultdict(list)
    for key, name in keyed_names:
        groups[key].append(name)
    for key, group in groups.items():
        if key and 1 < len(group) <= _MAX_GROUP_SIZE:
            yield from combinations(group, 2)
