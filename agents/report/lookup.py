"""Resolves the argument of `explain`, a name or an incident id, to subjects of the registered monitors."""

import difflib
import heapq
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from driftwire.agents.formatting import quote_names
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.report.views.base import ReportView, SearchScope, SubjectMatch
from driftwire.agents.report.views.linked import are_linked
from driftwire.agents.report.views.loading import find_view
from driftwire.agents.store.encoding import NUL_SYMBOL
from driftwire.agents.store.schema import incidents
from driftwire.agents.terminal import escape_controls
from driftwire.models.errors import DriftwireError

# Suggestions for a misspelled name. All chosen by hand.
_MAX_SUGGESTIONS = 5
_MIN_SIMILARITY = 0.7  # difflib's ratio
_MAX_CANDIDATES = 1000  # that the prefilter passes to difflib
_MIN_LENGTH_FOR_TRIGRAMS = 7  # in a shorter name, one typo can change every trigram


def find_subjects(
    connection: sa.Connection, views: Sequence[ReportView], name: str, scope: SearchScope
) -> list[SubjectMatch]:
    """Return the matches, the most recently seen first. If there is none, raise an error that suggests names."""
    name = _replace_surrogates(name)
    scope = SearchScope(*(value and _replace_surrogates(value) for value in scope))
    incident = connection.execute(incidents.select().where(incidents.c.id == name)).first()
    if incident is not None:
        views = _select_explaining_views(views, incident)
        name = incident.subject
        scope = SearchScope(incident.corpus, (incident.version or "") if incident.model else None)

    if matches := _find_exact_matches(views, [name], scope):
        return matches
    spellings = _group_by_normalized_name(views, scope)
    normalized_name = _normalize_name(name)
    if matches := _find_exact_matches(views, spellings.get(normalized_name, []), scope):
        return matches

    suggestions = [spellings[similar][0] for similar in _find_similar_names(normalized_name, list(spellings))]
    hint = f"; did you mean {quote_names(suggestions)}?" if suggestions else ""
    nouns = " or ".join(sorted({view.subject_noun for view in views}))
    raise DriftwireError(escape_controls(f'no {nouns}{_describe_scope(scope)} is named "{name}"{hint}'))


def _select_explaining_views(views: Sequence[ReportView], incident: StoredRow) -> list[ReportView]:
    """An incident that belongs to no view, such as a model's silence, may be about a subject of any view."""
    owner = find_view(views, incident.kind)
    candidates = [view for view in views if view is owner or are_linked(owner, view)] if owner else views
    explaining_views = [view for view in candidates if view.can_explain(incident)]
    if not explaining_views:
        raise DriftwireError(
            f"{escape_controls(incident.id)} is a {incident.kind} incident; `driftwire report` shows it"
        )
    return explaining_views


def _find_exact_matches(views: Sequence[ReportView], names: Sequence[str], scope: SearchScope) -> list[SubjectMatch]:
    matches = [match for view in views for match in view.find_subjects(names, scope)]
    return sorted(matches, key=_get_last_seen)[::-1]


def _get_last_seen(match: SubjectMatch) -> datetime:
    return datetime.min.replace(tzinfo=UTC) if match.status is None else match.status.last_seen


def _group_by_normalized_name(views: Sequence[ReportView], scope: SearchScope) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for view in views:
        for name in view.select_subject_names(scope):
            spellings[_normalize_name(name)].append(name)
    return spellings


def _describe_scope(scope: SearchScope) -> str:
    if scope.corpus:
        return f' in the corpus "{scope.corpus}"'
    return f' with the version "{scope.version}"' if scope.version else ""


def _replace_surrogates(argument: str) -> str:
    """Python decodes command-line bytes that are not UTF-8 to surrogates, which database drivers reject."""
    return argument.encode(errors="replace").decode()


def _normalize_name(name: str) -> str:
    """Fold case and whitespace. Escape control characters, so that a name copied from the terminal matches."""
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return escape_controls(" ".join(words)).replace(NUL_SYMBOL, r"\x00")


def _find_similar_names(query: str, names: list[str]) -> list[str]:
    """Return difflib's closest matches, then the shortest names that contain `query`."""
    # Prefilter by shared n-grams, since difflib is too slow for a large vocabulary.
    ngram_length = 3 if len(query) >= _MIN_LENGTH_FOR_TRIGRAMS else 1
    ngrams = {query[start : start + ngram_length] for start in range(len(query) - ngram_length + 1)}

    def compute_overlap(name: str) -> float:
        return sum(ngram in name for ngram in ngrams) / (len(name) + len(query) + 1)

    candidates = heapq.nlargest(_MAX_CANDIDATES, names, key=compute_overlap)
    close_matches = difflib.get_close_matches(query, candidates, _MAX_SUGGESTIONS, _MIN_SIMILARITY)
    superstrings = sorted((name for name in names if query in name), key=len)[:_MAX_SUGGESTIONS]
    return list(dict.fromkeys(close_matches + superstrings))[:_MAX_SUGGESTIONS]
