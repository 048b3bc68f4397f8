"""Reads a SKOS vocabulary as pairs of a topic and a concept."""

import codecs
import logging
import re
from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

lazy from rdflib import RDF, SKOS, Graph, Literal, Namespace, Node, URIRef

from driftwire.agents.files.source import get_format, open_input_file
from driftwire.models.concept_names import normalize_concept
from driftwire.models.errors import DriftwireError

# JSON-LD is not supported, because its contexts are fetched from the network.
RDF_FORMAT_BY_SUFFIX = {".ttl": "turtle", ".n3": "turtle", ".nt": "nt", ".rdf": "xml", ".xml": "xml", ".owl": "xml"}
_SKOS_XL_NAMESPACE = "http://www.w3.org/2008/05/skos-xl#"
_LABEL_PROPERTIES = ("prefLabel", "altLabel", "hiddenLabel")  # in order of preference
_MAX_PARSER_MESSAGE_LENGTH = 200  # characters


class _LanguageMatch(IntEnum):
    """How a label's language relates to the requested one, best first."""

    EXACT = auto()
    BROADER = auto()  # en, for en-GB
    UNTAGGED = auto()
    NARROWER = auto()  # en-GB, for en
    SIBLING = auto()  # en-US, for en-GB
    OTHER = auto()


class _Label(NamedTuple):
    rank: int  # the index in _LABEL_PROPERTIES
    language_match: _LanguageMatch
    text: str


def read_skos_pairs(path: Path, language: str) -> list[tuple[str, str]]:
    """A concept is named by its preferred label. All its labels and its URI are topics."""
    labels_by_node = _collect_labels(_read_graph(path), language)
    uris_by_name: dict[str, list[str]] = {}
    for node, labels in labels_by_node.items():
        if isinstance(node, URIRef):
            uris_by_name.setdefault(normalize_concept(labels[0]), []).append(str(node))
    qualifier_by_uri = {
        uri: qualifier for uris in uris_by_name.values() if len(uris) > 1 for uri, qualifier in _qualify_uris(uris)
    }

    pairs = []
    for node, (name, *other_labels) in labels_by_node.items():
        topics = [*other_labels, str(node)] if isinstance(node, URIRef) else other_labels
        pairs.append((name, name))  # a label that several concepts share tells none apart, so it is its own concept
        if qualifier := qualifier_by_uri.get(str(node)):
            name = f"{name} ({qualifier})"
        pairs += [(topic, name) for topic in topics]
    return sorted(pairs)  # a graph is unordered


def _read_graph(path: Path) -> Graph:
    logging.getLogger("rdflib.term").setLevel(logging.ERROR)  # it logs a traceback for each malformed date
    with open_input_file(path) as file:
        content = file.content.read().removeprefix(codecs.BOM_UTF8)
    try:
        return Graph().parse(data=content, format=RDF_FORMAT_BY_SUFFIX[get_format(path)], publicID="urn:mapping/")
    except Exception as error:  # rdflib's parsers share no exception type
        message = " ".join(str(error).split())[:_MAX_PARSER_MESSAGE_LENGTH]
        raise DriftwireError(f"cannot read the SKOS in {path}: {message}") from None


def _collect_labels(graph: Graph, language: str) -> dict[Node, list[str]]:
    """Return each concept's labels in `language`, or in the closest language that it has, preferred label first."""
    skos_xl = Namespace(_SKOS_XL_NAMESPACE)
    labels_by_node: dict[Node, list[_Label]] = {}
    for rank, name in enumerate(_LABEL_PROPERTIES):
        for node, label in graph.subject_objects(SKOS[name] | (skos_xl[name] / skos_xl.literalForm)):
            if isinstance(label, Literal) and label.strip():
                language_match = _match_language(label.language, language)
                labels_by_node.setdefault(node, []).append(_Label(rank, language_match, label.strip()))
    for container_type in (SKOS.ConceptScheme, SKOS.Collection):
        for node in graph.subjects(RDF.type, container_type):
            labels_by_node.pop(node, None)

    texts_by_node = {}
    for node, labels in labels_by_node.items():
        worst_match = max(_LanguageMatch.NARROWER, min(label.language_match for label in labels))
        texts = [label.text for label in sorted(labels) if label.language_match <= worst_match]
        texts_by_node[node] = list(dict.fromkeys(texts))
    return texts_by_node


def _match_language(label_language: str | None, language: str) -> _LanguageMatch:
    if not label_language:
        return _LanguageMatch.UNTAGGED
    actual, expected = (tag.lower().replace("_", "-").split("-") for tag in (label_language, language))
    if actual == expected[: len(actual)]:
        return _LanguageMatch.EXACT if actual == expected else _LanguageMatch.BROADER
    if expected == actual[: len(expected)]:
        return _LanguageMatch.NARROWER
    return _LanguageMatch.SIBLING if actual[0] == expected[0] else _LanguageMatch.OTHER


def _qualify_uris(uris: list[str]) -> list[tuple[str, str]]:
    """Pair each URI with its last segment, or with itself if that is not distinct.

    >>> _qualify_uris(["urn:v/planet", "urn:v/metal"])
    [('urn:v/planet', 'planet'), ('urn:v/metal', 'metal')]
    """
    segments = [re.split("[/#:]", uri.rstrip("/"))[-1] for uri in uris]
    is_distinct = len(set(map(normalize_concept, segments))) == len(uris)
    return list(zip(uris, segments if is_distinct else uris, strict=True))
