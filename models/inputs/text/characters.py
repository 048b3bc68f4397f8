"""The class, lower-case form and script of each character of Unicode's Basic Multilingual Plane."""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

SPACE, SYMBOL, INVALID, DIGIT, UNSPACED, UNCASED, LOWER, UPPER = range(8)  # those from DIGIT on form words

# The first word of a character's Unicode name, and the name of that script. Any other script has the code zero.
_SCRIPT_NAMES = {
    "": "other",
    "CJK": "Han",
    **dict.fromkeys(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"), "Japanese"),
    **{name.upper(): name for name in ("Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Latin", "Cyrillic", "Greek")},
    **{name.upper(): name for name in ("Arabic", "Hebrew", "Hangul", "Devanagari", "Bengali", "Tamil", "Telugu")},
}
SCRIPTS = tuple(dict.fromkeys(_SCRIPT_NAMES.values()))
_UNSPACED_SCRIPTS = ("Han", "Japanese", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_PLANE_SIZE = 1 << 16

CHARACTER = np.dtype([("lower", np.uint16), ("kind", np.uint8), ("script", np.uint8)], align=True)


@cache
def get_character_table() -> NDArray[np.void]:
    """Return a `CHARACTER` for each code point."""
    return np.array([_describe_character(chr(code)) for code in range(_PLANE_SIZE)], CHARACTER)


def _describe_character(character: str) -> tuple[int, int, int]:
    category = unicodedata.category(character)
    if category[0] not in "LM" or "\ufe00" <= character <= "\ufe0f":  # variation selectors follow emoji
        is_invalid = category == "Cc" or character == "\ufffd"
        kind = SPACE if character.isspace() else DIGIT if category == "Nd" else INVALID if is_invalid else SYMBOL
        return ord(character), kind, 0
    script = _SCRIPT_NAMES.get(unicodedata.name(character, "").partition(" ")[0], "other")
    kind = UNSPACED if script in _UNSPACED_SCRIPTS else {"Lu": UPPER, "Ll": LOWER}.get(category, UNCASED)
    return ord(character.lower()[0]), kind, SCRIPTS.index(script)
