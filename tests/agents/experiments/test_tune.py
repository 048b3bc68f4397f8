from pathlib import Path

import numpy as np
import pytest


def create_predictions(margins, model="m"):
    return [
        {"id": index, "timestamp": 1772355600 + index, "model": model, "margin": margin}
        for index, margin in enumerate(margins.tolist())
    ]


def test_the_printed_settings_detect_the_shift_they_were_tuned_for(shell, monkeypatch):
    rng = np.random.default_rng(0)
    shell.write_rows("baseline.jsonl", create_predictions(rng.normal(5, 1, 2000)))
    shell.write_rows("shifted.jsonl", create_predictions(rng.normal(4.2, 1, 2000)))
    output = shell.run("tune baseline.jsonl --shifted shifted.jsonl --runs 100 --out risks.png")
    settings = dict(line.split("=") for line in output.splitlines() if line.startswith("DRIFTWIRE_"))
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    shell.write_rows("stream.jsonl", create_predictions(np.r_[rng.normal(5, 1, 1500), rng.normal(4.2, 1, 1000)]))
    [incident] = shell.replay_incidents("stream.jsonl")
    assert 1500 < int(incident["trigger_id"]) < 1500 + int(settings["DRIFTWIRE_A_DISTANCE_N"])
    assert Path("risks.png").read_bytes().startswith(b"\x89PNG")


def test_costlier_false_alarms_raise_the_threshold_and_smaller_shifts_lengthen_the_window(shell):
    baseline = shell.get_json("tune --runs 0")
    assert (
        shell.get_json(f"tune --runs 0 --false-alarm-cost 1e4 --window {baseline['n']}")["epsilon"]
        > baseline["epsilon"]
    )
    assert shell.get_json("tune --runs 0 --shift 0.1")["n"] > baseline["n"]


def test_tiles_come_from_the_selected_models_margins(shell):
    tied = np.r_[np.linspace(-1, 1, 20), np.full(80, -9.0)]
    shell.write_rows("two.jsonl", [*create_predictions(tied, "saturated"), *create_predictions(np.arange(100.0))])
    assert "'m', 'saturated'" in shell.get_error("tune two.jsonl")
    assert shell.get_json("tune two.jsonl --model saturated --tiles 2 --runs 20")["shares"] == [0.2, 0.8]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("--shift 0.9", "at most 0.667"),
        ("--shift nan", "above 0"),
        ("--shift 0.01", "cheapest to miss"),
        ("--miss-cost 0", "above 0"),
        ("--runs 0 --out plot.txt", ".png"),
        ("few.jsonl", "has 9 predictions"),
        ("flat.jsonl", "one tile"),
        ("--shifted flat.jsonl", "baseline predictions"),
    ],
)
def test_tune_rejects_invalid_input(shell, command, expected_message):
    shell.write_rows("few.jsonl", create_predictions(np.arange(9.0)))
    shell.write_rows("flat.jsonl", create_predictions(np.ones(99)))
    assert expected_message in shell.get_error(f"tune {command}")
