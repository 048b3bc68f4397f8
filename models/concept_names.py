"""When two tags are the same concept. The decoder's mapping and the concept monitor must agree on it."""

import unicodedata


def normalize_concept(tag: str, fold_case: bool = True) -> str:
    """Return the key that all spellings of one concept share.

    >>> normalize_concept(" Cafe\\u0301  Society") == normalize_concept("caf\\u00e9 society")
    True
    """
    tag = " ".join(tag.split())
    if tag.isascii():
        return tag.lower() if fold_case else tag
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", tag).casefold() if fold_case else tag)
