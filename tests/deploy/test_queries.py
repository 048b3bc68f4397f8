"""Runs the dashboards' SQL on stored rows that the demo scenario does not reach. Each test has its own subjects."""

from datetime import timedelta

import pytest

from driftwire.agents.report.concept_digest import build_digest
from driftwire.agents.store.database import open_database
from driftwire.models.concepts.rows import CONCEPT_WINDOWS, CONCEPTS
from driftwire.models.incidents.rows import INCIDENT_EVENTS, INCIDENTS
from driftwire.models.margins.rows import MARGIN_WINDOWS, MODELS
from tests.agents.report.factories import (
    START,
    get_day,
    insert_rows,
    make_concept,
    make_concept_windows,
    make_incident,
    make_margin_windows,
    make_model,
)
from tests.deploy.grafana import DashboardView, list_sql_queries

TEN_NEIGHBOURS = {f"usual {rank}": 30 - rank for rank in range(10)}


@pytest.fixture(scope="module")
def engine(postgres):
    engine = open_database(postgres.create_database())
    yield engine
    engine.dispose()


@pytest.fixture(scope="module")
def view(postgres, engine):
    variables = {"version": "", "segment": "", "corpus": "default"}
    with postgres.connect(engine.url.database) as connection:
        yield DashboardView(connection, variables, START, get_day(100))


def insert_incident(engine, kind, name, **fields):
    incident = make_incident(kind, name, **fields)
    insert_rows(engine, INCIDENTS, [incident])
    return incident["id"]


def make_change(concept, before, after):
    return {"concept": concept, "before": before, "after": after}


def test_each_version_of_a_silent_model_is_shown_as_silent(engine, view):
    insert_rows(engine, MODELS, [make_model("quiet", version=version) for version in "12"] + [make_model("busy")])
    incident_id = insert_incident(engine, "feed", "quiet", model="quiet", explanation={"problem": "silence"})

    health = [(row["model"], row["health"]) for row in view.fetch_rows("overview: Model health")]

    assert health.count(("quiet", "silent")) == 2
    assert ("busy", "healthy") in health
    assert view.select(model="quiet", version="1").fetch_column("model: Incidents", "id") == [incident_id]
    [row] = view.select(incident=incident_id).fetch_rows("incident: State")
    assert (row["dashboard"], row["model"]) == ("model", "quiet") and row["version"] in ("1", "2")


def test_incidents_are_sorted_by_state_and_severity_and_backfilled_ones_are_not_counted(engine, view):
    count_query = next(query for query in list_sql_queries() if str(query) == "overview: Open incidents")
    [initial_count] = view.fetch_column(count_query, "count")
    fields_in_order = [
        {"severity": "critical", "opened": get_day(6)},
        {"severity": "warning", "opened": get_day(7), "acknowledged_by": "ann"},
        {"severity": "info", "opened": get_day(8)},
        {"severity": "critical", "opened": get_day(9), "backfilled": True},
        {"severity": "info", "opened": get_day(11), "resolved": get_day(12)},
        {"severity": "critical", "opened": get_day(10), "resolved": get_day(12)},
    ]
    ids = [insert_incident(engine, "margin", "sorted", id=f"sorted-{i}", **f) for i, f in enumerate(fields_in_order)]

    rows = view.select(model="sorted").fetch_rows("model: Incidents")

    assert [row["id"] for row in rows] == ids
    assert [row["state"] for row in rows] == ["open", "acknowledged", "open", "backfilled", "resolved", "resolved"]
    assert view.fetch_column(count_query, "count") == [initial_count + 3]


def test_shading_lasts_until_resolution_and_omits_other_subjects(engine, view):
    insert_incident(engine, "concept", "Shaded", summary="<b>")
    insert_incident(engine, "concept", "Shaded", id="shaded-earlier", onset=get_day(1), resolved=get_day(7))
    insert_incident(engine, "corpus", "default", concept="Unrelated")
    [query] = [query for query in list_sql_queries() if str(query).startswith("concept: warning incidents")]

    rows = view.select(concept="Shaded").fetch_rows(query)

    assert {(row["time"], row["timeend"]) for row in rows} == {(get_day(5), view.end_time), (get_day(1), get_day(7))}
    assert "&lt;b>" in [row["text"] for row in rows]


def test_a_silence_is_a_gap_in_each_chart_and_a_fall_in_volume(engine, view):
    windows = make_margin_windows("paused", [2.0] * 10, spread=1.0)
    for window in windows[5:]:
        window["started"] += timedelta(days=40)
        window["ended"] += timedelta(days=40)
    insert_rows(engine, MARGIN_WINDOWS, windows)
    view = view.select(model="paused")

    assert view.fetch_column("model: Margin distribution", "median") == [*[2] * 5, None, *[2] * 5]
    assert view.fetch_column("model: Spread", "value") == [*[1] * 5, None, *[1] * 5]
    assert view.fetch_column("model: Class mix", "value").count(None) == 1
    rates = view.fetch_column("model: Volume", "predictions an hour")
    assert rates[5] == pytest.approx(rates[4] / 41)


def test_few_segments_are_drawn_and_any_can_be_selected(engine, view):
    segments = {f"s{size}": {"records": size, "mean": size / 10} for size in range(1, 31)}
    insert_rows(engine, MARGIN_WINDOWS, make_margin_windows("segmented", [2.0], segments=segments))
    insert_incident(engine, "margin", "segmented", explanation={"segment": "s1"})
    view = view.select(model="segmented")

    assert set(view.fetch_column("model: Margin by segment", "metric")) == {"s1", *(f"s{n}" for n in range(26, 31))}
    assert set(view.fetch_column("model: $segment", "__value")) == {"", *segments}
    assert view.select(segment="s5").fetch_column("model: Margin by segment", "value") == [0.5]


def test_a_long_history_is_sampled_evenly(engine, view):
    windows = make_concept_windows("Busy", [{"early": 25}] * 2000 + [{"late": 10}] * 2000)
    for window in windows:
        window["ended"] = get_day(window["number"] / 50)
    insert_rows(engine, CONCEPT_WINDOWS, windows)

    rows = view.select(concept="Busy").fetch_rows("concept: Neighbours")

    late_shares = [row["value"] for row in rows if row["metric"] == "late"]
    assert late_shares == pytest.approx([0] * 120 + [0.2] * 120)


def test_a_concept_s_panels_agree_with_its_alert_even_if_its_bins_do_not_show_the_change(engine, view):
    bins = [TEN_NEIGHBOURS] * 5 + [dict(list(TEN_NEIGHBOURS.items())[:9]) | {"Smoke": 5}]
    insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows("Fires", bins, evidence=1.0, threshold=8.0))
    insert_rows(engine, CONCEPTS, [make_concept("Fires", change=0.1), make_concept("Steady", change=0.9)])
    explanation = {"gained": [make_change("Smoke", 0.004, 0.8)], "lost": [make_change("usual 0", 0.6, 0)]}
    explanation |= {"detector": "rare", "evidence": 12, "threshold": 8}
    explanation |= {"examples": [{"id": "a", "title": "Haze", "url": "javascript:alert(1)"}]}
    view = view.select(concept="Fires", incident=insert_incident(engine, "concept", "Fires", explanation=explanation))

    changes = view.fetch_rows("concept: Neighbours gained and lost")
    assert [(row["change"], row["neighbour"]) for row in changes] == [("gained", "Smoke"), ("lost", "usual 0")]
    assert "Smoke" in view.fetch_column("concept: Neighbours", "metric")
    assert view.fetch_column("concept: Evidence of change (B)", "value") == [1.5]
    evidence = view.fetch_rows("incident: Evidence")[0]
    assert (evidence["before"], evidence["after"], evidence["concept"]) == ("0.4%", "80%", "Smoke")
    # The five bins that do not list it have no value, rather than zero.
    assert view.fetch_incident_charts()["gained: Smoke (%)"] == {
        "measured": [10],
        "before": [0.4] * 2,
        "after": [80] * 2,
    }
    assert view.fetch_rows("incident: Examples") == [{"id": "a", "text": "Haze", "url": None}]
    assert view.fetch_column("overview: Top drifting concepts", "concept").count("Steady") == 0


def test_a_corpus_incident_lists_and_links_its_concepts(engine, view):
    insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows("War", [{}] * 3))
    explanation = {"concept_count": 2, "concepts": ["Oil", "Grain"], "gained": [make_change("War", 0, 0.4)]}
    cause = insert_incident(engine, "corpus", "default", id="corpus-war", concept="War", explanation=explanation)
    effect = insert_incident(engine, "concept", "Oil", cause=cause)
    event = {"id": "e1", "incident": cause, "time": get_day(6), "event": {"data": {"explanation": explanation}}}
    insert_rows(engine, INCIDENT_EVENTS, [event])
    view = view.select(incident=cause)

    assert view.fetch_column("incident: Evidence", "concept")[:3] == ["War", "Oil", "Grain"]
    assert view.fetch_column("incident: Incidents with the same cause", "id") == [effect]
    assert view.select(incident=effect).fetch_column("incident: Incidents with the same cause", "id") == [cause]
    assert view.fetch_column("incident: $chart", "__value") == [f"{cause}/1", f"{cause}/3"]
    assert view.fetch_incident_charts() == {
        "documents an hour: War": {"measured": pytest.approx([50 / 24] * 3)},
        "concepts affected": {"measured": [2]},
    }


@pytest.mark.parametrize(
    ("kind", "explanation", "expected_measure", "expected_titles"),
    [
        ("feed", {"problem": "rejections", "count": 7, "share": 0.5}, "count", ["records affected"]),
        ("corpus", {"change": "bulk load", "concepts": ["Ads"], "gained": []}, "Ads", ["documents an hour: Ads"]),
        (
            "concept",
            {"successor": "New", "gained": [], "kept": [make_change("Ball", 0.5, 0.5)], "periods": {"before": None}},
            "kept: Ball",
            ["documents an hour: New", "documents an hour: Old", "kept: Ball (%)"],
        ),
        (
            "margin",
            {"signals": [], "classes": {"before": {"a": 1}, "after": {"a": 0.99, "b": 0.01}}, "new_classes": ["b"]},
            "predicted as b",
            ["predicted as b (%)"],
        ),
        (
            "margin",
            {"moved_labels": [{"name": "toxic", "share": {"before": 0.1, "after": 0.3}}], "genres": None},
            "predicted with label toxic",
            ["predicted with label toxic (%)", "margin of toxic", "margin of toxic, where predicted"],
        ),
    ],
)
def test_each_shape_of_explanation_has_evidence(engine, view, kind, explanation, expected_measure, expected_titles):
    view = view.select(incident=insert_incident(engine, kind, "Old", id=expected_measure, explanation=explanation))
    assert expected_measure in view.fetch_column("incident: Evidence", "measure")
    assert list(view.fetch_incident_charts()) == expected_titles


def test_new_and_retired_tags_are_those_of_the_digest(engine, view):
    concepts = [
        make_concept("Current", first_seen=get_day(-300), last_seen=get_day(100)),
        make_concept("New", first_seen=get_day(90), last_seen=get_day(100)),
        make_concept("Retired", first_seen=get_day(-10), last_seen=get_day(10)),
        make_concept("Rare", first_seen=get_day(-300), documents=12),
        make_concept("Seasonal", first_seen=get_day(-300)),
    ]
    insert_rows(engine, CONCEPTS, [concept | {"corpus": "tags"} for concept in concepts])
    for name in ("Retired", "Seasonal"):
        insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows(name, [{}] * 9, corpus="tags"))
    with engine.connect() as connection:
        entries = build_digest(connection, timedelta(days=100), "tags").entries

    for status in ("New", "Retired"):
        assert view.select(corpus="tags").fetch_column(f"corpus: {status} tags", "concept") == [status]
        assert [entry.concept for entry in entries if entry.status == status.lower()] == [status]


@pytest.mark.parametrize("name", ["$__timeTo()", "$$ $", "a\\", "' OR true --", '\\"', "x.y\n%é"])
def test_a_name_is_never_sql_or_a_macro(engine, view, name):
    insert_rows(engine, MODELS, [make_model(name, records=len(name))])
    assert view.select(model=name).fetch_column("model: Predictions", "records") == [len(name)]
