"""Reads the mapping from topics to concepts: a table, or a SKOS vocabulary."""

import hashlib
import logging
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from driftwire.agents.files.csv.header import format_column_names
from driftwire.agents.files.rows import read_rows
from driftwire.agents.files.skos import RDF_FORMAT_BY_SUFFIX, read_skos_pairs
from driftwire.agents.files.source import get_format
from driftwire.agents.terminal import unescape_formula
from driftwire.models.concept_names import normalize_concept
from driftwire.models.decoding.errors import quote_value
from driftwire.models.decoding.limits import MAX_NAME_LENGTH
from driftwire.models.decoding.records import to_text
from driftwire.models.errors import DriftwireError

logger = logging.getLogger(__name__)

_CACHED_MAPPING_COUNT = 8  # chosen by hand; each topic may have its own


def read_mapping(path: Path, language: str) -> list[tuple[str, str]]:
    """Return (topic, concept) pairs. `language` selects among SKOS labels.

    The decoder, the monitor and the input checks each need the pairs, so an unchanged file is parsed only once.
    """
    content_key = object()  # a pipe can be read only once, and the parser reports an unreadable file
    with suppress(OSError):
        content_key = hashlib.sha256(path.read_bytes()).digest() if path.is_file() else content_key
    return list(_parse_mapping(path, language, content_key))


@lru_cache(_CACHED_MAPPING_COUNT)
def _parse_mapping(path: Path, language: str, content_key: object) -> list[tuple[str, str]]:
    if get_format(path) == ".jsonld":
        raise DriftwireError(f"cannot read {path}: save the vocabulary as Turtle (.ttl) or RDF/XML (.rdf)")
    is_skos = get_format(path) in RDF_FORMAT_BY_SUFFIX
    pairs = read_skos_pairs(path, language) if is_skos else list(_read_table_pairs(path))
    if not pairs:
        raise DriftwireError(f"the mapping {path} holds no concepts")
    for _, concept in pairs:
        if len(concept) > MAX_NAME_LENGTH:
            raise DriftwireError(f"{path}: {quote_value(concept)} is over the limit of {MAX_NAME_LENGTH} characters")
    if not is_skos and (names := _find_similar_names(concept for _, concept in pairs)):
        logger.warning(
            "%s: %s and %s are two concepts; if they are one, spell them alike", path, *map(quote_value, names)
        )
    return pairs


def _find_similar_names(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two that differ only by a final period or by character width, as typed names may."""
    name_by_key: dict[str, str] = {}
    for name in dict.fromkeys(names):
        other_name = name_by_key.setdefault(normalize_concept(unicodedata.normalize("NFKC", name).rstrip(".")), name)
        if normalize_concept(other_name) != normalize_concept(name):
            return other_name, name
    return None


def _read_table_pairs(path: Path) -> Iterator[tuple[str, str]]:
    for line_number, row in read_rows(path, ("topic", "concept")):
        if "concept" not in row or ("topic" not in row and len(row) > 1):
            problem = f"a mapping has the header `topic,concept`, but found {format_column_names(row)}"
            raise DriftwireError(f"{path}, line {line_number}: {problem}")
        topic, concept = ("" if row.get(key) is None else to_text(row[key]).strip() for key in ("topic", "concept"))
        if topic or concept:
            yield unescape_formula(topic or concept), unescape_formula(concept or topic)
