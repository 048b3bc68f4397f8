"""Which records an export holds, and in which order."""

from pathlib import Path
from random import Random

import pytest

from driftwire.agents.export import run
from tests.agents.command_line import get_error_message
from tests.agents.export.helpers import replay_and_export
from tests.labelled_streams import generate_truthful_predictions
from tests.streams import START, generate_mixed_stream

ONSET, COUNT = 600, 1200
CHANGE = range(ONSET, COUNT)


def generate_change(kind):
    """Return records, and the ids of those that the change has affected."""
    options = {"has_new_topic": kind in ("topic", "undated"), "affected_margin": 0.3 if kind == "margin" else 3.0}
    records, _, affected_ids = generate_truthful_predictions(1, COUNT, change=CHANGE, **options)
    random = Random(0)
    for record in records:
        is_affected = record["id"] in affected_ids
        if kind == "undated":
            del record["timestamp"]
        elif kind == "embedding":
            del record["text"]
            record["embedding"] = [random.gauss(4 * is_affected * (index < 8), 1) for index in range(32)]
        elif is_affected and kind == "class":
            record["probabilities"]["phishing"] = record["probabilities"].pop(next(iter(record["probabilities"])))
        elif kind in ("empty", "truncated"):
            record["text"] = record["text"][: 20 * (kind == "truncated") if is_affected else random.randint(30, 55)]
    return records, affected_ids


@pytest.mark.parametrize("kind", ["topic", "undated", "embedding", "empty", "truncated", "margin", "class"])
def test_the_affected_records_come_first_and_a_random_sample_follows(shell, kind):
    records, affected_ids = generate_change(kind)
    rows = replay_and_export(shell, records, "router")
    random_ids = [row["id"] for row in rows if row["driftwire_sample"].startswith("random")]
    assert [row["id"] for row in rows[-100:]] == random_ids
    assert len({row["id"] for row in rows}) == len(rows)
    assert sum(row["id"] in affected_ids for row in rows[:80]) >= 76
    assert 15 <= len(affected_ids.intersection(random_ids)) <= 45
    assert min(int(row["id"][1:]) for row in rows) > ONSET - 50


def test_a_small_pool_changes_only_the_ranked_rows_and_repeats_are_dropped(shell, monkeypatch):
    records, affected_ids = generate_change("topic")
    expected = replay_and_export(shell, records, "router --limit 20")
    monkeypatch.setattr(run, "_MIN_POOL_SIZE", 100)
    rows = replay_and_export(shell, records + records, "router --limit 20")
    assert rows[10:] == expected[10:]
    assert len({row["id"] for row in rows[:10]} & affected_ids) == 10


def test_a_model_s_sample_is_of_its_present_traffic_and_grows_by_extension(shell):
    records, _ = generate_change("topic")
    other_records = [record | {"model": "other"} for record in records[:50]]
    rows = replay_and_export(shell, records + other_records, "--model router --limit 50")
    assert {row["model"] for row in rows} == {"router"}
    assert min(int(row["id"][1:]) for row in rows) > ONSET - 50
    assert replay_and_export(shell, records, "--model router --limit 80")[:50] == rows
    assert len(replay_and_export(shell, records, "--model router --since 30m")) == 31


def test_a_resolved_incident_has_no_random_sample(shell):
    predictions = [record for stream, record in generate_mixed_stream(0, 2000, 1, 0) if stream == "predictions"]
    rows = replay_and_export(shell, predictions, "model-0")
    assert len(rows) == 200 and {row["driftwire_sample"].partition("-")[0] for row in rows} == {"margin"}
    assert all(800 <= int(row["id"][1:]) < 1500 for row in rows)


def test_a_concept_incident_s_records_are_documents_and_explain_lists_some(shell):
    documents = [record | {"title": f"Title {record['id']}"} for _, record in generate_mixed_stream(0, 3000, 0, 1)]
    rows = replay_and_export(shell, documents, "Jaguar --limit 50", "documents")
    assert len(rows) == 50
    assert all("Jaguar" in row["concepts"] and row["concepts"][0].startswith("cars") for row in rows)
    assert "  Title d" in shell.run("explain Jaguar --database results").partition("Examples of concept-")[2]


def test_nothing_is_overwritten_and_each_mistake_is_named(shell):
    records = [{"id": index, "timestamp": START + index, "model": "m", "margin": 1.0} for index in range(10)]
    replay_and_export(shell, records, "--model m", name="out.csv")
    Path("out.csv").write_text("half labelled")
    for arguments, expected in {
        "--model m --out out.csv": "out.csv exists, and may hold labels",
        "--model m --out in.jsonl --overwrite": "in.jsonl is one of the inputs",
        "--model m --out a.xlsx": "end the name of a.xlsx in .csv",
        "--model m --out a.csv --documents in.jsonl": "give their file as --predictions",
        "--model n --out a.csv": "no results for a model 'n'",
        "m --out a.csv": "--model takes a random sample",
        "--out a.csv": "give either an incident or --model",
    }.items():
        assert expected in get_error_message("export", *arguments.split(), "--database", "results")
    shell.write_rows("in.jsonl", [records[0] | {"model": "n"}])
    assert "in.jsonl has no predictions of 'm'" in shell.get_error("export --model m --out a.csv --database results")
    assert Path("out.csv").read_text() == "half labelled" and not Path("a.csv").exists()
