"""`replay` gives the release's values where the method is the same, and still finds the changes that it found."""

from datetime import datetime, timedelta

import pytest

from tests.compatibility.results import (
    RELEASES,
    assert_same_values,
    find_differences,
    read_recording,
    run_replay,
    select_stable_values,
)
from tests.compatibility.scenarios import SCENARIOS


def select_stable_results(results):
    return {
        "counts": [results["summary"]["records"], results["summary"]["rejected"]],
        "concept_alerts": sorted(  # a detector may now find a change sooner
            [alert["data"]["kind"], alert["data"]["concept"] or "", alert["data"]["explanation"].get("change", "")]
            for alert in results["alerts"]
            if alert["data"]["kind"] in ("concept", "corpus") and alert["type"].endswith("opened")
        ),
        "rejected": results["rejected"],
        "tables": select_stable_values(results["tables"]),
    }


def list_critical_onsets(results):
    return [
        (row["model"], datetime.fromisoformat(row["onset"]))
        for row in results["tables"]["incidents"].values()
        if row["kind"] == "margin" and row["severity"] == "critical"
    ]


@pytest.mark.parametrize("name", SCENARIOS)
def test_replay_equals_the_recording(name, tmp_path):
    expected = read_recording(RELEASES[-1] / f"replay_{name}.json.xz")
    actual = run_replay(SCENARIOS[name](), tmp_path)
    assert_same_values(select_stable_results(actual), select_stable_results(expected))
    for model, onset in list_critical_onsets(expected):
        assert any(
            other == model and abs(time - onset) < timedelta(days=1) for other, time in list_critical_onsets(actual)
        )


def test_the_comparison_reports_changed_missing_and_extra_values():
    differences = find_differences({"a": [1.00001, "x"], "c": 1}, {"a": [1.0, "y"], "b": None})
    assert sorted(differences) == [
        "/a/0 is 1.00001, expected 1.0",
        "/a/1 is 'x', expected 'y'",
        "/b is expected",
        "/c is unexpected",
    ]
