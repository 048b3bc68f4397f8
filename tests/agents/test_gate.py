"""`replay --fail-on`, and `fail_on` in Python."""

import json
import pickle
from pathlib import Path

import pytest

import driftwire
from tests.agents.command_line import run_command
from tests.labelled_streams import generate_evaluation
from tests.streams import START, generate_margins, make_predictions

COUNT = 400
UNLABELLED = {"has_labels": False}


def run_gate(shell, candidate, reference=None, arguments="--fail-on warning"):
    shell.write_rows("candidate.jsonl", candidate)
    if reference is not None:
        shell.write_rows("reference.jsonl", reference)
        arguments += " --reference reference.jsonl"
    return run_command(*f"replay --predictions candidate.jsonl --out results --overwrite {arguments}".split())


def drop_fields(records, *names):
    return [{name: value for name, value in record.items() if name not in names} for record in records]


@pytest.mark.parametrize(
    ("shared", "own", "row_seed", "expected"),
    [
        ({"topic_share": 0}, {}, 0, "Passed"),
        (UNLABELLED | {"topic_share": 0}, {}, 1, "Passed"),
        ({}, {"scale": 0.5}, 0, "Passed"),  # the labels show that only the scale has changed
        (UNLABELLED, {"scale": 2}, 0, "Passed"),
        ({}, {"noise": 2.2}, 0, "(warning): Model new differs from the reference: accuracy is"),
        ({}, {"noise": 6, "has_labels": False}, 0, "(critical): Model new differs from the reference: accuracy is"),
        (UNLABELLED, {"scale": 0.7}, 1, "reference: the mean margin is"),
        (UNLABELLED, {"bias": 2.5}, 0, "the class spam is predicted for"),
        (UNLABELLED, {"scale": -1}, 0, "reference: the prediction differs on"),
        (UNLABELLED | {"topic_share": 0}, {"topic_share": 0.2}, 1, "(warning): Model new is getting a new topic"),
    ],
)
def test_only_a_worse_or_shifted_candidate_fails_though_its_rows_are_sorted(shell, shared, own, row_seed, expected):
    candidate = generate_evaluation(row_seed, 1, COUNT, model="new", **shared | own)
    result = run_gate(shell, candidate, generate_evaluation(0, 0, COUNT, **shared))
    assert expected in result.out
    assert (result.status, result.err) == (0 if expected == "Passed" else 3, "")
    assert (expected == "Passed") or '"type":"driftwire.incident.opened"' in Path("results/alerts.jsonl").read_text()


def test_rows_need_no_id_or_model_and_labels_may_name_the_previous_model(shell):
    reference, candidate = generate_evaluation(0, 0, COUNT), generate_evaluation(0, 1, COUNT, noise=4, model="new")
    bare_rows = [drop_fields(records, "id", "model") for records in (candidate[::-1], reference)]
    assert run_gate(shell, *bare_rows).status == 3
    shell.run("export candidate --database results --out failed.csv")

    shell.write_rows("labels.jsonl", drop_fields(reference, "probabilities"))
    arguments = "--labels labels.jsonl --fail-on warning --json"
    result = run_gate(shell, drop_fields(candidate, "label"), drop_fields(reference, "label"), arguments)
    [incident] = json.loads(result.out)["gate"]["failures"]
    assert result.status == 3 and incident.startswith("accuracy-")


def test_unrelated_rows_with_the_same_numbers_are_not_paired(shell):
    reference, candidate = (generate_evaluation(seed, seed, COUNT, **UNLABELLED) for seed in (0, 1))
    result = run_gate(shell, [record | {"id": record["id"] * 157 % COUNT} for record in candidate], reference)
    assert not result.status and "rows that both have" not in result.out


def test_dated_rows_are_a_stream_and_a_resolved_incident_still_fails(shell):
    reference = make_predictions(generate_margins(0, (500, 4)))
    burst = make_predictions(generate_margins(1, (300, 4), (40, 1), (1200, 4)), first=1000)
    assert run_gate(shell, [record | {"version": "2"} for record in burst], reference).status == 3
    assert run_gate(shell, burst).status == 3
    assert shell.get_json("explain m --database results")["incidents"][0]["resolved"]
    assert not run_gate(shell, burst, arguments="").status
    assert not run_gate(shell, burst[:300]).status


def test_a_gate_that_cannot_judge_does_not_pass(shell):
    rows = generate_evaluation(0, 0, 150)
    two_models = [record | {"model": name} for name in "ab" for record in rows]
    texts = [{"id": index, "timestamp": START + index, "model": "current", "text": "a"} for index in range(300)]
    for candidate, reference, expected in [
        (rows[:40], rows, "current has 40 predictions and the reference 150; each needs 100"),
        (rows, two_models, 'No single version in the reference matches current: it has "a", "b"'),
        (texts, rows, "current has 0 predictions"),
        ([], rows, "There are no predictions"),
        (rows, None, "Nothing finished its warm-up, which needs 50 more records"),
    ]:
        assert f"The gate cannot judge this input. {expected}" in run_gate(shell, candidate, reference).status


def test_python_raises_unless_the_gate_passes():
    reference = generate_evaluation(0, 0, COUNT)
    result = driftwire.replay(predictions=generate_evaluation(0, 1, COUNT), reference=reference, fail_on="info")
    assert result.gate.status == "passed"
    with pytest.raises(driftwire.GateError, match=r"^Failed: 1 incident reached warning") as error:
        driftwire.replay(
            predictions=generate_evaluation(0, 1, COUNT, noise=2.2), reference=reference, fail_on="warning"
        )
    assert pickle.loads(pickle.dumps(error.value)).result.incidents["kind"].to_pylist() == ["accuracy"]
    with pytest.raises(driftwire.DriftwireError, match="expected one of info, warning, critical"):
        driftwire.replay(predictions=reference, fail_on="high")
