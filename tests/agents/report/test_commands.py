"""`report`, `explain` and `concepts` in the terminal."""

import csv
import io
import re
from pathlib import Path

import pytest

from driftwire.agents.store.database import open_database
from driftwire.models.concepts.rows import CONCEPT_WINDOWS, CONCEPTS
from driftwire.models.incidents.rows import INCIDENTS
from driftwire.models.margins.rows import MARGIN_WINDOWS, MODELS
from tests.agents.command_line import get_error_message, get_json_output, get_output, replay_records, run_command
from tests.agents.report.factories import (
    get_day,
    insert_rows,
    make_concept,
    make_concept_windows,
    make_incident,
    make_margin_windows,
    make_model,
)

COMMANDS = [["report"], ["explain", "Amazon"], ["concepts"]]
CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def test_a_directory_a_file_a_url_and_the_setting_name_the_same_database(demo_directory, monkeypatch):
    url = f"sqlite:///{demo_directory / 'driftwire.db'}"
    locations = (demo_directory, demo_directory / "driftwire.db", url)
    outputs = [get_json_output("explain", "Amazon", "--database", location) for location in locations]
    monkeypatch.setenv("DRIFTWIRE_DATABASE", url)
    assert outputs == [get_json_output("explain", "Amazon")] * 3
    assert list(Path().iterdir()) == []


def test_report_writes_the_page_that_replay_wrote(demo_directory):
    assert get_output("report", "--database", demo_directory) == "Report: report.html\n"
    assert Path("report.html").read_bytes() == (demo_directory / "report.html").read_bytes()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("location", [None, ".", "absent.db", "sqlite:///absent.db", "postgresql:/me:hunter2@host/db"])
def test_no_database_is_created_and_no_password_shown(command, location):
    message = get_error_message(*command, *(["--database", location] if location else []))
    assert "there is no database at" in message
    assert "hunter2" not in message
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("content", "reason"), [("", "no driftwire results"), ("{}\n" * 99, "not a database")])
def test_another_file_is_rejected_and_not_modified(content, reason):
    Path("other").write_text(content)
    assert reason in get_error_message("report", "--database", "other")
    assert Path("other").read_text() == content


def test_a_page_is_not_written_over_the_database(engine):
    assert "not an HTML file" in get_error_message("report", "--out", "driftwire.db")


def test_every_command_reads_postgresql(database):
    engine = open_database(database)
    insert_rows(engine, CONCEPTS, [make_concept("Amazon", change=0.5, spellings=["amazon"]), make_concept("Unranked")])
    insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows("Amazon", [{"Brazil": 30}] * 9))
    insert_rows(engine, MODELS, [make_model("sentiment")])
    insert_rows(engine, MARGIN_WINDOWS, make_margin_windows("sentiment", [1, 2]))
    insert_rows(
        engine, INCIDENTS, [make_incident("concept", "Amazon", cause="x"), make_incident("margin", "sentiment")]
    )
    engine.dispose()

    get_output("report", "--database", database)
    page = Path("report.html").read_text()
    assert page.index("Amazon", page.index('id="concepts"')) < page.index("Unranked")
    assert "2,000" in page
    assert "Brazil 60%" in get_output("explain", "amazon", "--database", database)
    assert "sentiment moved." in get_output("explain", "sentiment", "--database", database)
    entries = get_json_output("concepts", "--database", database)["concepts"]
    assert [entry["status"] for entry in entries] == ["changed", "merged"]


def test_explain_prints_the_neighbours_before_and_after_a_change(demo_directory):
    output = get_output("explain", "Amazon", "--database", demo_directory)
    periods = output.partition("Neighbours")[2].partition("\n\n")[0].splitlines()[1:]
    assert "Rainforests" in periods[0]
    assert "E-commerce" in periods[-1]
    assert output.endswith("Page: explain-amazon.html\n")


@pytest.mark.parametrize("argument", ["Café Society", " café  SOCIETY", "Cafe\u0301 Society", "concept-Café Society"])
def test_explain_ignores_case_spacing_and_unicode_form_and_accepts_an_incident_id(engine, argument):
    insert_rows(engine, CONCEPTS, [make_concept("Café Society"), make_concept("Cafés")])
    insert_rows(engine, INCIDENTS, [make_incident("concept", "Café Society")])
    assert get_json_output("explain", argument)["concept"] == "Café Society"


@pytest.mark.parametrize(
    ("argument", "expected"),
    [("Polcie", "Police"), ("coronavirus", "Coronavirus (2019-nCoV)"), ("sentimnet", "sentiment")],
)
def test_explain_suggests_similar_names(engine, argument, expected):
    names = ["Police", "Coronavirus (2019-nCoV)", *(f"Other {index}" for index in range(3000))]
    insert_rows(engine, CONCEPTS, [make_concept(name) for name in names])
    insert_rows(engine, MODELS, [make_model("sentiment")])
    assert f'did you mean "{expected}"?' in get_error_message("explain", argument)


def test_explain_selects_the_latest_match_and_names_the_options_for_the_others(engine):
    insert_rows(
        engine, MODELS, [make_model("spam", version="1"), make_model("spam", version="2", last_seen=get_day(20))]
    )
    insert_rows(engine, CONCEPTS, [make_concept("spam", corpus="mail")])

    result = run_command("explain", "spam")

    assert "version 2" in result.out
    assert "--version '1'" in result.err
    assert "--corpus 'mail'" in result.err
    assert get_json_output("explain", "spam", "--version", "1")["status"]["version"] == "1"
    assert get_json_output("explain", "spam", "--corpus", "mail")["concept"] == "spam"


def generate_daily_documents(days, *tags):
    """Four documents a day, in 2019."""
    for number in days:
        for hour in range(4):
            identity = {"id": f"{tags}{number}/{hour}", "timestamp": 1_546_300_800 + 86_400 * number + 3600 * hour}
            yield "documents", identity | {"concepts": list(tags)}


def get_digest(*arguments):
    return {(entry["status"], entry["concept"]) for entry in get_json_output("concepts", *arguments)["concepts"]}


def test_the_digest_of_an_archive_counts_back_from_its_newest_document(tmp_path):
    seasonal_days = [number for number in range(185) if number % 60 < 10]
    records = [
        *generate_daily_documents(range(200), "Steady"),
        *generate_daily_documents([198], "STEADY"),
        *generate_daily_documents(range(196, 200), "Fresh"),
    ]
    records += [
        *generate_daily_documents(range(188), "Dropped"),
        *generate_daily_documents(range(100), "Long gone"),
        *generate_daily_documents([5, 90, 180], "Rare"),
    ]
    results = replay_records(tmp_path, [*records, *generate_daily_documents(seasonal_days, "Seasonal")])

    recent_entries = {("new", "Fresh"), ("retired", "Dropped"), ("merged", "Steady")}
    assert get_digest("--database", results) == recent_entries
    assert get_digest("--database", results, "--since", "110d") == recent_entries | {("retired", "Long gone")}
    assert ("new", "Steady") in get_digest("--database", results, "--since", "1000y")


def test_the_digest_lists_changes_of_the_period_and_a_silent_corpus_retires_nothing(engine):
    silent = make_concept("Silent", corpus="stopped", last_seen=get_day(2))
    insert_rows(engine, CONCEPTS, [make_concept("Lately"), make_concept("Earlier"), silent])
    insert_rows(
        engine, INCIDENTS, [make_incident("concept", "Lately"), make_incident("concept", "Earlier", opened=get_day(2))]
    )
    assert get_digest() == {("changed", "Lately")}
    assert "Lately moved." in get_output("concepts")
    assert get_digest("--corpus", "stopped") == {("new", "Silent")}


def test_the_digest_rejects_an_invalid_duration_and_an_empty_database(engine):
    assert "not a span of time" in get_error_message("concepts", "--since", "week")
    assert "holds no concepts" in get_error_message("concepts")


def test_input_text_is_escaped_in_the_terminal_and_in_csv(tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)"]
    printable_names = ["'; --", "</script><b>", "[bold red]x[/]", "[/]", 'a,"b";=c', "100%"]
    escapes_by_name = {"\x1b[2Jclear": r"\x1b[2Jclear", "a\x9bb": r"a\x9bb", "a\u202eb": r"a\u202eb", "a\0b": "a␀b"}
    results = replay_records(
        tmp_path, generate_daily_documents(range(30), *formulas, *printable_names, *escapes_by_name)
    )
    arguments = "concepts", "--database", results, "--since", "1y"

    text_output, csv_output = get_output(*arguments), get_output(*arguments, "--csv")

    cells = {row["concept"] for row in csv.DictReader(io.StringIO(csv_output))}
    assert cells == {*(f"'{formula}" for formula in formulas), *printable_names, *escapes_by_name.values()}
    assert not CONTROL_CHARACTER.search(text_output + csv_output + get_output(*arguments, "--json"))
    for name in (*formulas, *printable_names, *escapes_by_name.values()):
        assert name in text_output
        explain_output = get_output("explain", "--database", results, "--", name)
        assert explain_output.startswith(f"{name}\n")
        assert not CONTROL_CHARACTER.search(explain_output)
    assert not CONTROL_CHARACTER.search(get_error_message("explain", "\x1b[2Jclaer", "--database", results))
    assert not CONTROL_CHARACTER.search((results / "report.html").read_text())


def test_explain_accepts_a_feed_incident_only_if_it_is_about_a_model(engine):
    insert_rows(engine, MODELS, [make_model("spam")])
    incidents = [make_incident("feed", "spam", model="spam"), make_incident("feed", "topic")]
    insert_rows(engine, INCIDENTS, [*incidents, make_incident("corpus", "news")])
    assert get_json_output("explain", "feed-spam")["model"] == "spam"
    assert "is a feed incident" in get_error_message("explain", "feed-topic")
    assert "is a corpus incident" in get_error_message("explain", "corpus-news")
