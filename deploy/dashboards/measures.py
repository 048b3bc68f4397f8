"""Converts an incident's `explanation` to *measures*: the quantities that changed, and the series that chart them.

A measure's values before and after the onset are read from the explanation, so they are always the alert's own.
"""

from itertools import starmap
from typing import NamedTuple

from deploy.dashboards.queries import quote_variable
from deploy.dashboards.window_queries import TIME_FILTER
from driftwire.models.concepts.windows import TOP_NEIGHBOUR_COUNT

_MIN_SHARE_CHANGE = 0.05  # of a class or genre that the alert does not name; chosen by hand


class Series(NamedTuple):
    """SQL that may use `measure`, a row of `measures`. A step's value is the ratio of its rows' sums."""

    rows: str  # a FROM clause with a condition
    numerator: str  # null if the row does not know it
    denominator: str = "1"


class Measure(NamedTuple):
    label: str  # a SQL format string, which receives `name`
    items: str  # SQL for rows of (position, name, levels), where `levels` is JSON that may have `before` and `after`
    series: Series | None = None
    is_share: bool = True


def _select_list(key, name_key, condition="true"):
    return f"""SELECT position, item ->> '{name_key}', item
        FROM jsonb_array_elements(explanation -> '{key}') WITH ORDINALITY AS items (item, position) WHERE {condition}"""


def _select_moved_labels(levels):
    return f"""SELECT position, item ->> 'name', {levels}
        FROM jsonb_array_elements(explanation -> 'moved_labels') WITH ORDINALITY AS items (item, position)"""


def _select_item(condition, name="''", levels="'{}'::jsonb", position=1):
    return f"SELECT {position}, {name}, {levels} WHERE {condition}"


def _select_object(key):
    return _select_item(f"explanation ? '{key}'", levels=f"explanation -> '{key}'")


def _select_categories(key, condition="true"):
    """Select from `{"before": shares, "after": shares}` those that the alert names, and others that moved."""
    before, after = (f"(explanation #> '{{{key},{period}}}')" for period in ("before", "after"))
    return f"""SELECT row_number() OVER (ORDER BY is_named DESC, abs(after - before) DESC, name), name,
            jsonb_build_object('before', before, 'after', after)
        FROM jsonb_object_keys({before} || {after}) AS name, LATERAL (
            SELECT coalesce({before} -> name, '0')::float AS before, coalesce({after} -> name, '0')::float AS after,
                (name = explanation ->> 'moved_class' OR explanation -> 'new_classes' ? name) IS TRUE AS is_named
        ) AS shares WHERE {condition} AND (is_named OR abs(after - before) >= {_MIN_SHARE_CHANGE})"""


def _build_volume_series(rows, count_column):
    hours = "extract(epoch FROM ended - coalesce(lag(ended) OVER (ORDER BY ended), started)) / 3600"
    return Series(rows, count_column, hours)


_VERSION_FILTER = "model = measure.model AND version = coalesce(measure.version, '')"
_MARGIN_WINDOWS, _INPUT_WINDOWS = (f"{table} WHERE {_VERSION_FILTER}" for table in ("margin_windows", "input_windows"))
_BINS = "concept_windows WHERE corpus = measure.corpus AND bins = 'flexible'"

_SIGNAL_SERIES = Series(
    _MARGIN_WINDOWS,
    """CASE measure.name WHEN 'margin' THEN mean WHEN 'spread' THEN spread WHEN 'confidence' THEN confidence
        WHEN 'novelty' THEN novelty WHEN 'length' THEN length WHEN 'variance' THEN variance END""",
)
# A bin lists only its most frequent neighbours, so an unlisted one's count is unknown unless the list has room.
_NEIGHBOUR_SERIES = Series(
    f"{_BINS} AND concept IN (measure.concept, measure.explanation ->> 'successor')",
    f"""coalesce(neighbours -> measure.name,
        (SELECT '0'::jsonb FROM jsonb_object_keys(neighbours) HAVING count(*) < {TOP_NEIGHBOUR_COUNT}))""",
    "documents",
)
_IS_MULTI_LABEL = "explanation ? 'moved_labels'"
_LABEL_WINDOWS = f"label_windows WHERE {_VERSION_FILTER} AND label_windows.label = measure.name"
_IS_SCORED = "model IN (SELECT model FROM models)"
_INPUT_SHARES = "jsonb_build_object('before', explanation -> 'share_before', 'after', explanation -> 'share')"
# The concepts whose volume shows a rename, a shared cause, a bulk load or a corpus's `feed` incident.
_VOLUME_CONCEPTS = """SELECT 0, name, '{}'::jsonb FROM unnest(CASE
        WHEN explanation ? 'successor' THEN ARRAY[concept, explanation ->> 'successor']
        WHEN kind = 'corpus' THEN ARRAY[coalesce(concept, explanation #>> '{concepts,0}')]
        WHEN kind = 'feed' THEN ARRAY(
            SELECT concept FROM concepts WHERE corpus = incident.corpus ORDER BY documents DESC LIMIT 1
        ) END) AS name WHERE name IS NOT NULL"""
_EVENT_COUNTS = """(
        SELECT time AS ended, event #> '{data,explanation}' AS reported FROM incident_events WHERE incident = measure.id
    ) AS events WHERE true"""

MEASURES = [
    Measure("labelled accuracy", _select_object("accuracy"), Series(_MARGIN_WINDOWS, "correct", "labelled")),
    Measure("%s", _select_list("signals", "name", f"NOT {_IS_MULTI_LABEL}"), _SIGNAL_SERIES, is_share=False),
    Measure(
        "predicted as %s",
        _select_categories("classes", f"NOT {_IS_MULTI_LABEL}"),
        Series(_MARGIN_WINDOWS, "coalesce(classes -> measure.name, '0')", "records"),
    ),
    Measure("predicted with label %s", _select_moved_labels("item -> 'share'"), Series(_LABEL_WINDOWS, "share")),
    # An explanation does not say which of these two its signals are of, so they have no levels.
    *(
        Measure(label, _select_moved_labels("'{}'::jsonb"), Series(_LABEL_WINDOWS, column), is_share=False)
        for label, column in (("margin of %s", "mean"), ("margin of %s, where predicted", "predicted_mean"))
    ),
    Measure("%s of the first label", _select_list("signals", "name", _IS_MULTI_LABEL), is_share=False),
    Measure("estimated accuracy", _select_object("estimated_accuracy"), Series(_MARGIN_WINDOWS, "estimated_accuracy")),
    Measure("genre %s", _select_categories("genres")),
    Measure(
        "affected records",
        _select_item("kind = 'input'", levels=_INPUT_SHARES),
        Series(_INPUT_WINDOWS, "affected_share"),
    ),
    Measure(
        "unfamiliar words", _select_item("explanation ->> 'field' = 'text'"), Series(_INPUT_WINDOWS, "unfamiliar_share")
    ),
    Measure(
        "similarity to the nearest recent embedding",
        _select_item("explanation ->> 'field' = 'embedding'"),
        Series(_INPUT_WINDOWS, "neighbour_similarity"),
        is_share=False,
    ),
    Measure(
        "characters in a text",
        _select_item("explanation ->> 'field' = 'text'"),
        Series(_INPUT_WINDOWS, "mean_length"),
        is_share=False,
    ),
    Measure("texts with “%s”", _select_list("terms", "term")),
    Measure("gained: %s", _select_list("gained", "concept", "kind = 'concept'"), _NEIGHBOUR_SERIES),
    Measure("lost: %s", _select_list("lost", "concept"), _NEIGHBOUR_SERIES),
    Measure("kept: %s", _select_list("kept", "concept"), _NEIGHBOUR_SERIES),
    Measure("in the affected concepts: %s", _select_list("gained", "concept", "kind = 'corpus'")),
    Measure(
        "documents an hour: %s",
        _VOLUME_CONCEPTS,
        _build_volume_series(f"{_BINS} AND concept = measure.name", "documents"),
        is_share=False,
    ),
    *(
        Measure(
            "predictions an hour",
            _select_item(f"kind = 'feed' AND model IS NOT NULL AND {condition}"),
            _build_volume_series(f"{table} WHERE model = measure.model", "records"),
            is_share=False,
        )
        for table, condition in (("margin_windows", _IS_SCORED), ("input_windows", f"NOT {_IS_SCORED}"))
    ),
    *(
        Measure(
            label, _select_item(f"explanation ? '{key}'"), Series(_EVENT_COUNTS, f"reported -> '{key}'"), is_share=False
        )
        for label, key in (("concepts affected", "concept_count"), ("records affected", "count"))
    ),
]
CHARTED_INDICES = [index for index, measure in enumerate(MEASURES) if measure.series]


def _select_measure(index, measure):
    return f"""SELECT {index} AS measure_index, position, name, format('{measure.label}', name) AS label,
            {measure.is_share} AS is_share, levels FROM ({measure.items}) AS items (position, name, levels)"""


# Defines the tables `incident` and `measures`. Shares are in percent.
DEFINE_MEASURES = f"""WITH incident AS (
        SELECT id, kind, model, version, corpus, concept, onset, opened, resolved,
            jsonb_strip_nulls(explanation) AS explanation
        FROM incidents WHERE id = {quote_variable("incident")}
    ), measures AS (
        SELECT incident.*, items.*, scale, row_number() OVER (ORDER BY position, measure_index, name) AS rank,
            scale * (levels -> 'before')::float AS before, scale * (levels -> 'after')::float AS after
        FROM incident, LATERAL ({" UNION ALL ".join(starmap(_select_measure, enumerate(MEASURES)))}) AS items,
            LATERAL (SELECT CASE WHEN is_share THEN 100 ELSE 1 END AS scale) AS scales
    )"""

# The rows of `measure`'s series in the time range. PostgreSQL runs only the branch whose index matches.
SERIES_ROWS = " UNION ALL ".join(
    f"""SELECT ended, ({series.numerator})::float AS numerator, ({series.denominator})::float AS denominator
    FROM {series.rows} AND measure.measure_index = {index} AND {TIME_FILTER}"""
    for index, (_, _, series, _) in enumerate(MEASURES)
    if series
)
