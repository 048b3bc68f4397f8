"""The report and `explain`, for a monitor that is registered without a report view."""

from pathlib import Path

import pytest

from driftwire.agents.report.views.generic import MAX_TABLE_ROWS
from driftwire.agents.store.database import open_database
from driftwire.models.incidents.rows import INCIDENTS
from driftwire.models.margins.rows import MODELS
from tests.agents.command_line import get_error_message, get_json_output, get_output, run_command
from tests.agents.report.factories import get_day, insert_rows, make_incident, make_model
from tests.agents.report.third_monitor import SCORES, register_third_monitor

PHONE_WIDTH = 360
EVIDENCE = {"z_score": 4.25, "items": [1, 2], "examples": 3000, "baseline": None}


def make_scores(model, count, **fields):
    return [{"model": model, "number": day, "time": get_day(day), "value": day / 4} | fields for day in range(count)]


@pytest.fixture
def engine(database, monkeypatch):
    register_third_monitor(monkeypatch)
    monkeypatch.setenv("DRIFTWIRE_DATABASE", database)
    engine = open_database(database)
    yield engine
    engine.dispose()


def test_the_report_has_its_incidents_and_its_latest_rows(engine, open_page):
    insert_rows(engine, MODELS, [make_model("sentiment")])
    insert_rows(engine, SCORES, make_scores("ranker", 30))
    insert_rows(engine, INCIDENTS, [make_incident("outlier", "ranker", explanation=EVIDENCE)])

    get_output("report")

    page = open_page(Path("report.html"), PHONE_WIDTH)
    assert page.locator("nav a").all_inner_texts() == ["Incidents", "Models", "Third"]
    card = page.locator("#outlier-ranker")
    assert card.locator(".summary").inner_text() == "ranker moved."
    keys, values = card.locator("aside h4").all_text_contents(), card.locator("aside p").all_text_contents()
    expected = {"z_score": "4.25", "items": "[1, 2]", "examples": "3,000", "baseline": "—"}
    assert dict(zip(keys, values, strict=True)) == expected
    section = page.locator("#monitor-third")
    assert f"The latest {MAX_TABLE_ROWS} of 30 rows." in section.locator("caption").inner_text()
    assert section.locator("tr").nth(1).locator("td").all_inner_texts() == ["ranker", "29", "30 Mar 2026", "7.25", "{}"]


def test_the_section_is_omitted_until_it_has_rows(engine):
    get_output("report")
    assert "monitor-third" not in Path("report.html").read_text()
    insert_rows(engine, SCORES, make_scores("ranker", 1))
    get_output("report")
    assert "No drift found" in Path("report.html").read_text()


@pytest.mark.parametrize("argument", ["ranker", " RANKER", "outlier-ranker"])
def test_explain_shows_only_the_subjects_incidents_and_rows(engine, argument):
    insert_rows(engine, SCORES, make_scores("ranker", 3) + make_scores("other", 5))
    insert_rows(engine, INCIDENTS, [make_incident("outlier", name) for name in ("ranker", "other")])

    result = get_json_output("explain", argument)

    assert result["subject"] == "ranker"
    assert [incident["id"] for incident in result["incidents"]] == ["outlier-ranker"]
    assert [row["number"] for row in result["tables"][SCORES.name]] == [2, 1, 0]
    for text in (get_output("explain", argument), Path("explain-ranker.html").read_text()):
        assert "ranker moved." in text
        assert "latest 3 of 3 rows" in text


def test_explain_suggests_its_subjects_and_applies_the_scope(engine):
    insert_rows(engine, SCORES, make_scores("ranker", 1))
    assert 'did you mean "ranker"?' in get_error_message("explain", "rankre")
    assert 'in the corpus "news" is named' in get_error_message("explain", "ranker", "--corpus", "news")


def test_a_name_selects_the_dedicated_view_and_an_incident_id_selects_its_own(engine):
    insert_rows(engine, MODELS, [make_model("sentiment")])
    insert_rows(engine, INCIDENTS, [make_incident("outlier", "sentiment", explanation=EVIDENCE)])

    result = run_command("explain", "sentiment")

    assert "A model with 2,000 predictions" in result.out
    assert result.err == ""
    assert "z_score" in Path("explain-sentiment.html").read_text()
    assert get_json_output("explain", "outlier-sentiment")["monitor"] == "third"


def test_a_monitor_of_corpora_without_tables_is_explained(engine, monkeypatch):
    register_third_monitor(monkeypatch, name="volume", key="corpus", tables=(), incident_kinds=("surge",))
    insert_rows(engine, INCIDENTS, [make_incident("surge", "news", model=None, corpus="news")])
    for argument in ("news", "surge-news"):
        assert "news moved." in get_output("explain", argument)


def test_an_incident_of_an_unregistered_monitor_has_a_card(engine):
    insert_rows(engine, INCIDENTS, [make_incident("unregistered", "ranker", explanation=EVIDENCE)])
    get_output("report")
    assert "z_score" in Path("report.html").read_text()


@pytest.mark.parametrize("text", ['"><img src=x><b>x</b>', "{{ 7 * 7 }}", "W" * 256, "\x1b[2J\u202e"])
def test_input_text_is_escaped(engine, open_page, text):
    insert_rows(engine, SCORES, make_scores(text, 1, details={text: text}))
    insert_rows(engine, INCIDENTS, [make_incident("outlier", text, summary=text, explanation={text: text})])
    get_output("report")

    assert "\x1b" not in get_output("explain", text, "--out", "page.html")

    expected = text.encode("unicode_escape").decode()
    for path in (Path("report.html"), Path("page.html")):
        page = open_page(path, PHONE_WIDTH)
        assert set(page.locator("h3, .summary, aside h4, aside p, td:first-child").all_text_contents()) == {expected}
        assert page.locator("img, b").count() == 0
        assert "\u202e" not in path.read_text()
