"""An exported file, once labelled, goes back in unchanged and biases nothing."""

import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwire.models.decoding.exported_rows import escape_cell, restore_exported_label
from driftwire.models.decoding.records import Label
from tests.agents.export.helpers import replay_and_export, replay_labels, save_export
from tests.labelled_streams import compute_accuracy, generate_truthful_predictions
from tests.streams import START

AWKWARD_IDS = [
    "007",
    "12345678901234567890",
    "=1+1",
    "-5",
    "1E5",
    "17.0",
    "1-2",
    "MAR1",
    "TRUE",
    "NA",
    "'a'",
    " b ",
    "7",
]
AWKWARD_TEXTS = ["=HYPERLINK(A1)", "\t@SUM(A1)", '+1, "quoted"\nline', "0012", "caf\u00e9 \x1b[2J", ""]


def save_like_a_spreadsheet(cell):
    if cell.startswith(("=", "+", "@")):
        return "#NAME?"
    return f"{float(cell):.11G}" if re.fullmatch(r"-?[\d.]+(E\d+)?", cell) else cell


def test_labels_move_the_estimate_to_the_truth_and_the_affected_ones_are_scored_apart(shell):
    """Earlier labels show 93%, the new topic has 50%, and the model makes no prediction after the export."""
    records, labels, _ = generate_truthful_predictions(0, 1900, change=range(1000, 1900))
    for record in records[:1000:4]:
        record["label"] = labels[record["id"]]
    rows = [row | {"label": labels[row["id"]]} for row in replay_and_export(shell, records, "router --limit 400")]
    incident = rows[0]["driftwire_sample"]
    affected_rows = [row for row in rows if row["driftwire_sample"] == incident]
    unlabelled = shell.get_json("explain router --database results")
    assert unlabelled["status"]["estimated_accuracy"] > 0.9

    save_export("affected.jsonl", affected_rows)
    _, explanation = replay_labels(shell, "affected.jsonl", "router")
    correct_count = sum(row["label"] == row["model_output"] for row in affected_rows)
    totals = {"labelled": len(affected_rows), "correct": correct_count, "unscorable": 0}
    assert explanation == unlabelled | {"incident_labels": {incident: totals}}
    assert correct_count / len(affected_rows) == pytest.approx(0.5, abs=0.1)

    save_export("late.jsonl", [row | {"timestamp": START + 10**6} for row in rows])  # in the order of a worker
    save_export("all.jsonl", rows)
    for name in ("late.jsonl", "all.jsonl"):
        status = replay_labels(shell, name, "router")[1]["status"]
        assert status["labelled"] == 250 + 200
        assert status["estimated_accuracy"] == pytest.approx(compute_accuracy(records[1000:], labels), abs=0.05)
    assert f"right on {correct_count} of {len(affected_rows)}" in shell.run("explain router --database labelled")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_awkward_ids_survive_and_unlabelled_rows_are_skipped(shell, name):
    ids = [*AWKWARD_IDS, "blank", "empty"]
    records = [
        {"id": each, "timestamp": START + index, "model": "=m", "predicted": "-1", "text": AWKWARD_TEXTS[index % 6]}
        for index, each in enumerate(ids)
    ]
    rows = replay_and_export(shell, records, "--model==m", name=name)
    if name.endswith(".csv"):
        assert all(save_like_a_spreadsheet(row[key].strip()) == row[key].strip() for row in rows for key in row)
        assert {"'=HYPERLINK(A1)", "'\t@SUM(A1)", "'0012", r"café \x1b[2J"} < {row["text"] for row in rows}
    else:
        assert {row["text"] for row in rows} == set(AWKWARD_TEXTS)
    labels = {"blank": " ", "empty": None}
    save_export(name, [row | {"label": labels.get(row["id"], row["model_output"])} for row in rows])
    summary, explanation = replay_labels(shell, name, "=m")
    assert (summary["unlabelled"], summary["rejected"]["count"]) == (2, 0)
    assert explanation["status"]["labelled"] == explanation["status"]["correct"] == len(AWKWARD_IDS)


@pytest.mark.parametrize(
    ("get_output", "expected_output", "other_label"),
    [
        (lambda score: {"margin": score - 0.5}, "negative", "1"),
        (lambda score: {"scores": score}, "0", "true"),
        (lambda score: {"scores": {"toxic": score}}, "not toxic", "toxic"),
        (lambda score: {"probabilities": {"a": 0.99, "b": 1 - score, "c": score / 2}}, '["a","b"]', ["a"]),
    ],
    ids=["margin", "probability", "sigmoid", "multi-label"],
)
def test_an_incident_s_labels_are_scored_as_the_monitor_reads_the_scores(
    shell, get_output, expected_output, other_label
):
    records = [
        {"id": index, "timestamp": START + index, "model": "m", **get_output(0.01 + index / 1000)}
        for index in range(90)
    ]
    rows = replay_and_export(shell, records, "--model m --limit 6")
    assert {row["model_output"] for row in rows} == {expected_output}
    for index, row in enumerate(rows):
        row["label"] = other_label if index % 3 == 0 else expected_output
        row["driftwire_sample"] = "margin-1" if index < 3 else row["driftwire_sample"]
    save_export("out.jsonl", rows)
    status = replay_labels(shell, "out.jsonl", "m")[1]["status"]
    assert (status["labelled"], status["correct"]) == (3, 2)
    with closing(sqlite3.connect("labelled/driftwire.db")) as connection:
        assert sorted(connection.execute("SELECT correct FROM incident_labels")) == [(0,), (1,), (1,)]


@given(st.text("01'=e. a-", min_size=1, max_size=6), st.booleans())
def test_any_escaped_id_is_restored(text, is_for_spreadsheet):
    cell = escape_cell(text, is_for_spreadsheet=is_for_spreadsheet)
    record = Label(id=cell.strip() if is_for_spreadsheet else cell, label="a", driftwire_sample="random")
    assert restore_exported_label(record) and record.id == text
