from pathlib import Path

import pytest

from driftwire.agents.store.metadata import get_or_create_metadata
from driftwire.models.incidents.rows import INCIDENTS
from driftwire.models.inputs.rows import INPUT_MODELS, INPUT_WINDOWS
from tests.agents.command_line import get_error_message, get_json_output, get_output, run_command
from tests.agents.report.factories import get_day, insert_rows, make_incident, make_model
from tests.streams import write_lines

MARKUP = "<img src=x onerror=alert(1)>\x1b[2J"


@pytest.fixture
def _chat_model(engine):
    """A model that sends only text, whose results come from a replay of a table."""
    outcomes = {"records": 10, "mean_margin": None, "classes": {}, "labelled": 0, "accuracy": None}
    explanation = {
        "change": "new_topic",
        "field": "text",
        "share": 0.2,
        "share_before": 0,
        "terms": [{"term": "<b>parcel", "before": 0, "after": 0.2}, {"term": "kettle", "before": 0.3, "after": 0.1}],
        "examples": [{"id": record_id, "time": "2026-03-06T00:00:00Z"} for record_id in ("a", "b")],
        "affected": outcomes,
        "rest": outcomes,
    }
    window = {"model": "chat", "records": 250, "unfamiliar_share": 0.1, "formats": {"empty": 5}}
    windows = [window | {"number": day, "started": get_day(day), "ended": get_day(day + 1)} for day in range(9)]
    insert_rows(engine, INPUT_MODELS, [make_model("chat", texts=2000)])
    insert_rows(engine, INPUT_WINDOWS, windows)
    insert_rows(engine, INCIDENTS, [make_incident("input", "chat", explanation=explanation)])
    insert_rows(engine, INCIDENTS, [make_incident("margin", "chat", severity="info", opened=get_day(7))])
    get_or_create_metadata(engine, "group", "replay")


@pytest.mark.usefixtures("_chat_model")
def test_explain_reads_examples_from_a_file_and_escapes_them(open_page):
    assert "give the replay's input as --predictions FILE" in run_command("explain", "chat").err
    assert "missing.jsonl" in get_error_message("explain", "chat", "--predictions", "missing.jsonl")

    records = [{"id": "a", "model": "other", "text": "of another model"}, {"id": "a", "text": MARKUP}]
    result = run_command("explain", "input-chat", "--predictions", write_lines(Path("p.jsonl"), records))
    assert r"a  <img src=x onerror=alert(1)>\x1b[2J" in result.out
    assert "<b>parcel   0.0%  20.0%" in result.out
    assert result.err == "1 of the examples have no text in p.jsonl\n"
    page = open_page(Path("explain-chat.html"), width=360)
    assert page.locator("q").all_inner_texts() == [r"<img src=x onerror=alert(1)>\x1b[2J"]

    get_output("report")
    page = open_page(Path("report.html"))
    assert page.locator("aside .metric > span:first-child").all_inner_texts() == ["<b>parcel", "kettle"]
    assert page.locator("#inputs .badge").inner_text() == "warning"
    assert "2,000" in page.locator("#inputs").inner_text()


def test_a_model_s_outputs_and_input_are_explained_together(demo_directory):
    arguments = "explain", "sentiment", "--database", demo_directory
    explanation = get_json_output(*arguments)
    assert explanation["inputs"]["status"]["texts"] == explanation["status"]["records"]
    [incident] = [incident for incident in explanation["incidents"] if incident["kind"] == "input"]
    assert not any("excerpt" in example for example in incident["explanation"]["examples"])
    assert get_json_output("explain", incident["id"], "--database", demo_directory) == explanation

    result = run_command(*arguments)
    assert result.err == ""
    assert "median margin" in result.out and "Input scores" in result.out
    assert all(example["excerpt"] in result.out for example in explanation["examples"][incident["id"]])
