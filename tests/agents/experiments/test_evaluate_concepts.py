"""`evaluate concepts`, on a collection whose pages are edited when their concepts change."""

import csv
import json
from pathlib import Path
from random import Random
from typing import NamedTuple

import pytest

from driftwire.models.experiments.concept_drift.methods import EXPECTED_SIGNS
from tests.agents.command_line import get_error_message, get_json_output, get_output, run_command
from tests.streams import write_lines

MONTHS = [f"{2018 + month // 12}-{month % 12 + 1:02}" for month in range(24)]
CONCEPTS = ["Police", "=1+1", "Category:News", *(f"Topic {n}" for n in range(5))]


class Corpus(NamedTuple):
    path: Path
    changes: dict[tuple[str, str], int]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A file of documents, and the number of neighbours replaced for each concept and month."""
    rng, documents, changes = Random(0), [], {}
    for concept in CONCEPTS:
        neighbours = [f"{concept}/{n}" for n in range(10)]
        for month in MONTHS:
            changes[concept, month] = replaced = rng.choice([0, 0, 1, 2, 4, 6])
            neighbours = neighbours[replaced:] + [f"{concept}/{month}/{n}" for n in range(replaced)]
            for n in range(50):
                metadata = {"id": len(documents), "timestamp": f"{month}-{1 + n * 28 // 50:02}T{n % 2:02}:00:00Z"}
                documents.append(metadata | {"concepts": [concept, *rng.sample(neighbours, 5)]})
    return Corpus(write_lines(tmp_path_factory.mktemp("corpus") / "documents.jsonl", documents), changes)


@pytest.fixture
def build_command(corpus, tmp_path):
    def build(header, rows):
        with (tmp_path / "signal.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        return "evaluate", "concepts", corpus.path, "--signal", tmp_path / "signal.csv", "--bins", "24"

    return build


def create_monthly_rows(changes):
    return [(concept, f"{month}-01", 1 + replaced) for (concept, month), replaced in changes.items()]


def get_group_results(study, group="all"):
    return {cell["method"]: cell for cell in study["cells"] if cell["group"] == group}


def test_every_method_correlates_with_a_true_signal_and_not_with_the_controls(corpus, build_command, tmp_path):
    output = get_output(
        *build_command("concept,timestamp,count", create_monthly_rows(corpus.changes)), "--out", tmp_path / "out"
    )

    study = json.loads((tmp_path / "out/results.json").read_text())
    for method, sign in EXPECTED_SIGNS.items():
        cell = get_group_results(study)[method]
        assert cell["signal"]["concepts"] == 8
        assert sign * cell["signal"]["mean"] > (0.3 if method.startswith("Monitor") else 0.8), method
        for control in ("shuffled", "swapped"):
            assert abs(cell[control]["mean"]) < 0.15
            assert cell[control]["share_significant"] < 0.2
    assert f"{get_group_results(study)['Flexible bins, KL']['signal']['mean_of_significant']:+.2f} (100%)" in output
    assert get_group_results(study, "over 500")["Flexible bins, KL"]["signal"]["concepts"] == 8
    for plot in ("frequency.png", "correlations.png"):
        assert (tmp_path / "out" / plot).read_bytes().startswith(b"\x89PNG")
    with (tmp_path / "out/correlations.csv").open() as file:
        assert "'=1+1" in {row["concept"] for row in csv.DictReader(file)}


def test_single_edits_types_and_exclusions(corpus, build_command):
    rng, rows = Random(1), []
    for (concept, month), replaced in corpus.changes.items():
        for edit_type, edit_count in (("content", replaced), ("revert", rng.randrange(6))):
            times = (f"{month}-{rng.randint(5, 24):02} 10:{rng.randrange(60):02}" for _ in range(edit_count))
            rows += [(concept.upper(), time, concept.partition(" ")[0], edit_type) for time in times]
    rows.append(("Unknown", "2018-03-05", "", ""))

    study = get_json_output(*build_command("Concept,Timestamp,concept-type,Edit Type", rows), "--exclude", "category:*")

    assert study["left_out"] == {"excluded": ["CATEGORY:NEWS"], "not in the vocabulary": ["Unknown"]}
    kl = {
        group: get_group_results(study, group)["Flexible bins, KL"]["signal"]
        for group in ("content", "revert", "Topic")
    }
    assert kl["content"]["mean"] > 0.8
    assert abs(kl["revert"]["mean"]) < 0.2
    assert kl["Topic"]["concepts"] == 5


def test_per_day_removes_the_correlation_caused_by_bin_duration(build_command, tmp_path):
    """Neighbours change at a constant rate, the tag's frequency grows, and the edits are independent of both."""
    rng, documents = Random(2), []
    for day in range(700):
        for _ in range(1 + day // 100):
            tags = ["Police", *(f"n{day + offset}" for offset in range(40))]
            documents.append({"id": len(documents), "timestamp": 1_514_764_800 + 86_400 * day, "concepts": tags})
    arguments = list(
        build_command("concept,timestamp,count", [("Police", month, rng.randint(20, 30)) for month in MONTHS])
    )
    arguments[2], arguments[-1] = write_lines(tmp_path / "growing.jsonl", documents), 52

    counts, rates = (
        get_group_results(get_json_output(*arguments, *option))["Flexible bins, KL"] for option in ([], ["--per-day"])
    )

    assert min(counts["signal"]["mean"], counts["shuffled"]["mean"]) > 0.5
    assert abs(rates["shuffled"]["mean"]) < 0.15


def test_only_the_time_that_the_signal_covers_is_used(corpus, build_command):
    rows = [(concept, time[:7], count) for concept, time, count in create_monthly_rows(corpus.changes) if time < "2019"]
    study = get_json_output(*build_command("concept,timestamp,edits", rows), "--per-stratum", 3)
    assert (study["documents"], study["end"][:10], len(study["studied"])) == (8 * 12 * 50, "2018-12-28", 3)


@pytest.mark.parametrize(
    ("header", "rows", "expected_message"),
    [
        ("concept,timestamp,count", [], "holds no rows"),
        ("page,day", [("Police", "2018-01-01")], "needs the columns concept and timestamp"),
        ("concept,timestamp,count", [("Police", "01/02/2018", 1)], "line 2: cannot read the timestamp"),
        ("concept,timestamp,count", [("Police", "2018-01-01", "1,200")], "line 2: the count"),
        ("concept,timestamp,count", [("Police", "2018-01-01", "nan")], "line 2: the count"),
        ("concept,timestamp,count", [("", "2018-01-01", 3)], "line 2: the concept is missing"),
        ("concept,timestamp,count", [("Police", "2018-01-01", 3)], "two or more different times"),
        ("concept,timestamp,n", [(name, month, 7) for name in CONCEPTS for month in MONTHS], "no column named count"),
        ("concept,timestamp,count", [("Police", f"2001-0{n}", n) for n in (1, 2)], "no document falls in the signal"),
        ("concept,timestamp,count", [("Nobody", month, 1) for month in MONTHS], "not in the vocabulary: 1"),
    ],
)
def test_an_invalid_signal_is_rejected(build_command, header, rows, expected_message):
    assert expected_message in get_error_message(*build_command(header, rows))


def test_documents_are_filtered_by_corpus_and_deduplicated(build_command, tmp_path):
    documents = [
        {"id": n % 30, "corpus": corpus, "timestamp": f"2018-01-{1 + n // 2:02}", "concepts": ["Police", f"t{n % 3}"]}
        for corpus in ("news", "blogs")
        for n in range(40)
    ]
    arguments = list(build_command("concept,timestamp,count", [("Police", month, 1) for month in MONTHS]))
    arguments[2] = write_lines(tmp_path / "two.jsonl", [*documents, []])

    assert "give --corpus one of" in get_error_message(*arguments)
    run = run_command(*arguments, "--corpus", "blogs")
    assert run.out.startswith("30 documents")
    assert "Rejected documents: 1." in run.err
    assert "counted once: 10" in run.err
