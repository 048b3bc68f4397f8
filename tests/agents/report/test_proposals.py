"""The digest and the report propose merges, splits and retirements, which export as a mapping."""

import csv
from random import Random

import pytest

from driftwire.agents.files.mapping import read_mapping
from tests.agents.command_line import get_error_message, get_json_output, get_output, replay_records
from tests.models.concepts.streams import draw_tags, generate_news

SYNONYMS = ("cnn", "convolutional-neural-network")
FORMULAS = ("=SUM(A1)", "'=sum A1")


def generate_records():
    random, stream = Random(0), generate_news(6000, retail_probability=lambda index: 0.5)
    for index, tags in enumerate(stream):
        if index % 12 == 0:
            tags = [SYNONYMS[index % 36 == 0], *draw_tags(random, "space")]
        tags += ["Fax"] * (index < 600 and index % 20 == 1) + [FORMULAS[0]] * (index % 500 == 3)
        tags += [FORMULAS[1]] * (index == 5000)
        fields = {"title": f"<b>Title {index}</b>", "url": f"https://news.example/{index}", "concepts": tags}
        yield "documents", {"id": index, "timestamp": 1_600_000_000 + 7200 * index, **fields}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return replay_records(tmp_path_factory.mktemp("proposals"), generate_records())


def test_each_proposal_has_its_evidence_and_examples(results):
    proposals = get_json_output("concepts", "--database", results)["proposals"]
    assert [(each["action"], each["concept"], each["target"]) for each in proposals] == [
        ("split", "Amazon", None),
        ("merge", SYNONYMS[1], "cnn"),
        ("retire", "Fax", None),
        ("merge", FORMULAS[1], FORMULAS[0]),
    ]
    split, merge, retirement, misspelling = proposals
    assert [each["impact"] for each in (merge, retirement, misspelling)] == [167, 3, 1]
    assert '"space 0"' in merge["evidence"]
    assert sorted({name.split()[0] for name in sense} for sense in split["senses"]) in (
        [{"nature"}, {"retail"}],
        [{"retail"}, {"nature"}],
    )
    assert "30 documents from 2020-09-13 to 2020-10-31" in retirement["evidence"]
    documents = [record for _, record in generate_records()]
    text, page = get_output("concepts", "--database", results), (results / "report.html").read_text()
    for proposal in proposals:
        assert proposal["examples"]
        assert proposal["evidence"] in text
        for example in proposal["examples"]:
            document = documents[int(example["id"])]
            assert {proposal["concept"], proposal["target"]} & set(document["concepts"])
            assert (example["title"], example["url"]) == (document["title"], document["url"])
            assert f'href="{example["url"]}"' in page
    assert "<b>Title" not in page


def test_the_exported_mapping_merges_the_tags_and_keeps_the_rest(results, tmp_path, monkeypatch):
    path = tmp_path / "proposals.csv"
    get_output("concepts", "--database", results, "--mapping", path)
    with path.open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "+", "-", "@"))]

    monkeypatch.setenv("DRIFTWIRE_MAPPING", str(path))
    mapped_results = replay_records(tmp_path, generate_records())
    before, after = (
        {
            entry["concept"]: entry["documents"]
            for entry in get_json_output("concepts", "--database", each, "--since", "9y")["concepts"]
        }
        for each in (results, mapped_results)
    )
    before["cnn"] += before.pop(SYNONYMS[1])
    before[FORMULAS[0]] += before.pop(FORMULAS[1])
    assert after == before


def test_the_export_includes_the_mapping_in_use_and_never_overwrites_it(results, tmp_path, monkeypatch):
    current_path, path = tmp_path / "current.csv", tmp_path / "proposals.csv"
    current_path.write_text(f"topic,concept\nconvnet,{SYNONYMS[1]}\nNYPD,Police\n")
    monkeypatch.setenv("DRIFTWIRE_MAPPING", str(current_path))
    arguments = "concepts", "--database", results, "--mapping"
    get_output(*arguments, path)
    assert read_mapping(path, "en")[:4] == [
        ("convnet", "cnn"),
        ("NYPD", "Police"),
        ("Amazon", "Amazon"),
        (SYNONYMS[1], "cnn"),
    ]
    assert "is the mapping in use" in get_error_message(*arguments, current_path)
    assert "must end in .csv" in get_error_message(*arguments, results / "driftwire.db")
