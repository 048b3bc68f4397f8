import json
from pathlib import Path

import pytest

from tests.models.classifiers.corpora import generate_reviews, generate_sentences


def test_shifts_are_detected_only_between_domains_that_differ(shell):
    for name, rows in {
        "reviews/films": generate_reviews("film", 600),
        "reviews/$pans^$": generate_reviews("pan", 600),
        "entities/one": generate_sentences(300),
        "entities/same_distribution": generate_sentences(300, seed=1),
    }.items():
        shell.write_rows(f"data/{name}.jsonl", rows)
    output = shell.run("evaluate margins data --trials 4 --out out")
    results = json.loads(Path("out/results.json").read_text())

    assert len(results["cases"]) == 2 * (2 + 2 * 2)
    for method in ("SVM", "MIRA", "CW", "VARIANCE", "STEPD strict"):
        abrupt, gradual = (results[shift][method]["delay_by_task"] for shift in ("abrupt", "gradual"))
        assert abrupt["reviews"] < 150 < gradual["reviews"] < 1500
        assert abrupt["entities"] > 1000
    assert results["false_alarms"]["VARIANCE"] < 0.2
    assert results["lost_case"]["entities"]["(all)"]["regained"] > 0.8
    assert f"{results['abrupt']['VARIANCE']['delay']:,.0f}" in output
    assert [plot.read_bytes()[:4] for plot in Path("out").glob("*.png")] == [b"\x89PNG"] * 2


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"notes.txt": []}, "neither data nor a subdirectory"),
        ({"a.jsonl": generate_reviews("a", 50)}, "needs two domains"),
        ({"a.jsonl": generate_reviews("a", 50), "b.jsonl": generate_reviews("b", 5)}, "b has 5 examples"),
        (
            {"a.jsonl": generate_reviews("a", 50), "b.jsonl": generate_reviews("b", 50, labels=["bad"])},
            "b: training needs at least two",
        ),
        (
            {"a.jsonl": generate_reviews("a", 50), "b.jsonl": generate_reviews("b", 50, labels=[0, 1])},
            "no label in common",
        ),
        (
            {"a.jsonl": generate_reviews("a", 50), "b.jsonl": [{"features": {"a": 1}, "label": 1}]},
            "others have features",
        ),
    ],
)
def test_evaluate_rejects_invalid_input(shell, files, expected_message):
    for name, rows in files.items():
        shell.write_rows(f"data/{name}", rows)
    assert expected_message in shell.get_error("evaluate margins data")
