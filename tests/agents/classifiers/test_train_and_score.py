import csv
import gzip
import json
from collections import Counter
from pathlib import Path

import pytest

from tests.models.classifiers.corpora import generate_reviews, generate_sentences, get_column, to_upper_case

TWO_ROWS = [{"text": "fine", "label": "good"}, {"text": "dull", "label": "bad"}]


@pytest.fixture
def films_model(shell):
    """Write films.jsonl, and train films.model on it."""
    shell.write_rows("films.jsonl", generate_reviews("film", 300))
    shell.run("train films.jsonl --out films.model")


@pytest.mark.parametrize("labels", [("bad", "good"), ("bad", "fair", "good")])
@pytest.mark.parametrize("learner", ["cw", "mira", "svm"])
def test_each_learner_predicts_new_examples(shell, learner, labels):
    rows = generate_reviews("film", 200, seed=1, labels=labels)
    shell.write_rows("train.jsonl", generate_reviews("film", 400, labels=labels))
    shell.write_rows("new.jsonl", rows)
    summary = shell.get_json(f"train train.jsonl --learner {learner} --out m.model")
    records = shell.get_records("score m.model new.jsonl")
    assert list(summary["classes"]) == list(labels)
    assert summary["held_out"]["accuracy"] > 0.85
    assert get_column(records, "label") == get_column(rows, "label")
    assert sum(record["predicted"] == record["label"] for record in records) > 180
    assert all((record["margin"] > 0) == (len(labels) > 2 or record["predicted"] == "good") for record in records)


def test_holdout_accuracy_is_not_training_accuracy(shell):
    shell.write_rows("noise.jsonl", [{"text": f"word{index}", "label": index % 2} for index in range(1000)])
    assert shell.get_json("train noise.jsonl --out m.model")["held_out"]["accuracy"] < 0.65
    assert shell.get_json("score m.model noise.jsonl --out p.jsonl")["accuracy"] == 1


def test_named_features_work_like_texts(shell):
    rows = [
        {"features": Counter(row["text"].split()), "label": row["label"] == "good"}
        for row in generate_reviews("mail", 400)
    ]
    shell.write_rows("train.jsonl", rows[:300])
    shell.write_rows("new.jsonl", rows[300:])
    assert list(shell.get_json("train train.jsonl --out m.model")["classes"]) == ["false", "true"]
    assert shell.get_json("score m.model new.jsonl --out p.jsonl")["accuracy"] > 0.9


def test_csv_with_other_field_names_gives_the_same_model(shell, films_model):
    with Path("films.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("Review Text", "Verdict"), *(row.values() for row in generate_reviews("film", 300))]
        )
    shell.run(["train", "films.csv", "--input-field", "Review Text", "--label-field", "Verdict", "--out", "c.model"])
    assert Path("c.model").read_bytes() == Path("films.model").read_bytes()


def test_csv_labels_are_normalised_like_json_labels(shell):
    Path("rows.csv").write_text("id,text,label\n1.0,a,1.0\n2.0,b,1\n3.0,c,FALSE\n4.0,d,#N/A\n5.0,e,NaN\n")
    assert (
        shell.get_json("train rows.csv --out m.model").items()
        >= {"classes": {"1": 2, "false": 1}, "skipped": 2}.items()
    )
    assert "may be typos: 'false'" in shell.stderr
    records = shell.get_records("score m.model rows.csv")
    assert [(record["id"], record.get("label")) for record in records[2:4]] == [("3", "false"), ("4", None)]


def test_csv_cells_accept_lists_and_dictionaries_as_pandas_writes_them(shell):
    rows = [
        row | {"features": dict(Counter(row["tokens"])), "label": len(row["tags"]) % 2}
        for row in generate_sentences(20)
    ]
    shell.write_rows("rows.jsonl", rows)
    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    for options in ("--task tagger", "--input-field features"):
        for extension in ("jsonl", "csv"):
            shell.run(f"train rows.{extension} {options} --out {extension}.model")
        assert Path("csv.model").read_bytes() == Path("jsonl.model").read_bytes()


def test_familiarity_turns_csv_rows_into_records(shell, films_model):
    Path("rows.csv").write_text("model,probabilities,segment,text\nm,[0.2 0.8],,fine\n")
    shell.run("train films.jsonl --task familiarity --out familiarity.model")
    [record] = shell.get_records("score familiarity.model rows.csv")
    assert (record["probabilities"], record["squared_norm"], "segment" in record) == ([0.2, 0.8], 2, False)


def test_records_copy_row_fields_and_fill_in_defaults(shell, films_model):
    row_fields = {"id": 0, "timestamp": 1772355600, "segment": "web", "genre": "blog"}
    shell.write_rows("new.jsonl", [row_fields | {"text": "good1", "label": 1.0}, {"text": "?!"}])
    command = "score films.model new.jsonl --name reviews --model-version 2 --start 2026-03-01 --every 90s"
    first, second = shell.get_records(command)
    assert first.items() >= (row_fields | {"id": "0", "model": "reviews", "version": "2", "label": "1"}).items()
    assert (second["id"], second["timestamp"]) == ("new.jsonl:2", "2026-03-01T00:01:30.000000Z")
    assert second["variance"] > 0
    assert "never predicts, counted as its errors: '1'" in shell.stderr
    assert "label" not in shell.get_records(f"{command} --no-labels")[0]


def test_files_with_the_same_name_get_distinct_ids(shell, films_model):
    for directory in "ab":
        shell.write_rows(f"{directory}/day.jsonl", TWO_ROWS)
    assert len(set(get_column(shell.get_records("score films.model a/day.jsonl b/day.jsonl"), "id"))) == 4


def test_a_gz_extension_compresses_the_output(shell, films_model):
    shell.write_rows("many.jsonl", generate_reviews("film", 2500))
    command = "score films.model many.jsonl --start 2026-03-01"
    shell.run(f"{command} --out p.jsonl.gz")
    assert gzip.decompress(Path("p.jsonl.gz").read_bytes()).decode() == shell.run(command)


def test_rows_with_missing_fields_are_skipped_and_reported(shell):
    shell.write_rows("missing.jsonl", [{"text": " ", "label": "good"}, *TWO_ROWS, {"text": "fair", "label": None}])
    assert shell.get_json("train missing.jsonl --out m.model").items() >= {"examples": 2, "skipped": 2}.items()
    assert "missing.jsonl, line 1" in shell.stderr


def test_a_change_of_topic_raises_an_incident_that_names_the_genre(shell, films_model):
    for topic in ("pan", "book"):
        shell.write_rows(f"{topic}.jsonl", generate_reviews(topic, 200))
    shell.run("train cinema=films.jsonl pan.jsonl book.jsonl --task genre --out genres.model")
    shell.write_rows("before.jsonl", generate_reviews("film", 500, seed=1))
    shell.write_rows("after.jsonl", generate_reviews("pan", 300, seed=1))
    shell.run("score films.model before.jsonl after.jsonl --genres genres.model --no-labels --out p.jsonl")
    genres = get_column(map(json.loads, Path("p.jsonl").read_text().splitlines()), "genre")
    [incident] = shell.replay_incidents("p.jsonl")
    assert genres == ["cinema"] * 500 + ["pan"] * 300
    assert incident["trigger_id"].startswith("after.jsonl")
    assert incident["explanation"]["genre"] == "pan"


def test_upper_casing_lowers_f1_and_raises_an_incident_and_truecasing_recovers_f1(shell):
    shell.write_rows("train.jsonl", generate_sentences(400))
    shell.write_rows("captions.jsonl", to_upper_case(generate_sentences(100, seed=3)))
    shell.write_rows("clean.jsonl", generate_sentences(150, seed=1))
    shell.write_rows("upper.jsonl", to_upper_case(generate_sentences(150, seed=2)))
    assert shell.get_json("train train.jsonl --task tagger --out ner.model")["held_out"]["entity_f1"] > 0.85
    shell.run("train train.jsonl --task truecaser --out case.model")
    shell.run("train prose=train.jsonl captions.jsonl --task genre --out genres.model")
    original_f1, upper_case_f1, truecased_f1 = (
        shell.get_json(f"score ner.model {arguments} --out p.jsonl")["entity_f1"]
        for arguments in ("clean.jsonl", "upper.jsonl", "upper.jsonl --truecaser case.model")
    )
    assert upper_case_f1 < original_f1 - 0.3
    assert truecased_f1 - upper_case_f1 >= 0.8 * (original_f1 - upper_case_f1)

    command = "score ner.model clean.jsonl upper.jsonl --no-labels --genres genres.model --out p.jsonl"
    shell.run(command)
    [incident] = shell.replay_incidents("p.jsonl")
    assert incident["trigger_id"].startswith("upper.jsonl")
    assert incident["explanation"]["genre"] == "captions"


def test_genres_that_differ_only_in_case_are_distinguished(shell):
    rows = [{"text": row["text"].capitalize()} for row in generate_reviews("film", 300)]
    shell.write_rows("prose.jsonl", rows)
    shell.write_rows("captions.jsonl", [{"text": row["text"].upper()} for row in rows])
    assert shell.get_json("train prose.jsonl captions.jsonl --task genre --out m.model")["held_out"]["accuracy"] > 0.95


def test_a_tagger_tokenises_plain_text(shell):
    shell.write_rows("train.jsonl", generate_sentences(200))
    shell.write_rows("new.jsonl", [{"id": "s", "text": "The road near Oslo was busy."}])
    shell.run("train train.jsonl --task tagger --out ner.model")
    records = shell.get_records("score ner.model new.jsonl")
    entities = [record for record in records if record["predicted"] != "O"]
    assert len(records) == 7
    assert [(record["id"], record["token"], record["predicted"]) for record in entities] == [("s#3", "Oslo", "B-LOC")]


def test_a_truecaser_rewrites_rows_and_takes_spellings_from_background_text(shell):
    shell.write_rows("train.jsonl", generate_sentences(200))
    shell.write_rows("more.jsonl", [{"text": "We saw McAllen at dawn. Road works there."}] * 9)
    texts = ["THE ROAD  NEAR MCALLEN WAS BUSY.", "the boat near oslo is old.", "The ROAD"]
    shell.write_rows("new.jsonl", [{"text": text, "kept": 1} for text in texts])
    shell.run("train train.jsonl --task truecaser --background more.jsonl --out case.model")
    restored = ["The road  near McAllen was busy.", "The boat near Oslo is old.", "The ROAD"]
    assert shell.get_records("score case.model new.jsonl") == [{"text": text, "kept": 1} for text in restored]


def test_familiarity_fields_reveal_a_shift_that_margins_alone_do_not(shell, films_model):
    rows = [*generate_reviews("film", 500, seed=1), *generate_reviews("pan", 200)]
    margins = [1 + index * 0.618 % 1 for index in range(700)]  # independent of the topic
    records = [
        {"id": index, "timestamp": 1772355600 + 60 * index, "model": "other", "margin": margin, "text": row["text"]}
        for index, (row, margin) in enumerate(zip(rows, margins, strict=True))
    ]
    shell.write_rows("other.jsonl", records)
    shell.run("train films.jsonl --task familiarity --out familiarity.model")
    shell.run("score familiarity.model other.jsonl --out p.jsonl")

    def list_margin_triggers(name):
        return [int(each["trigger_id"]) for each in shell.replay_incidents(name) if each["kind"] == "margin"]

    assert list_margin_triggers("other.jsonl") == []
    assert [500 <= trigger < 600 for trigger in list_margin_triggers("p.jsonl")] == [True]


@pytest.mark.parametrize(
    ("rows", "options", "expected_message"),
    [
        ([], "", "has no rows"),
        ([{"body": "a", "label": 1}], "", "its fields are 'body', 'label': name the field with --input-field"),
        ([{"text": "a", "class": 1}], "", "--label-field"),
        ([{"tokens": ["a"], "tags": ["O"]}], "", "--task tagger"),
        (TWO_ROWS[:1], "", "at least two classes"),
        ([*TWO_ROWS, {"text": "a", "label": ["x"]}], "", "line 3: `label` must be one class"),
        ([*TWO_ROWS, {"text": "a", "label": "Good."}], "", "'Good.' (rows.jsonl, line 3)"),
        ([{"text": "a", "label": label} for label in (1, -1, "+1")], "", "look like one class"),
        ([*TWO_ROWS, {"text": {"a": 1}, "label": "x"}], "", "line 3: `text` must be a text"),
        ([{"features": {"a": "many"}, "label": 1}], "", "line 1: `features` must be"),
        ([{"tokens": ["a", "b"], "tags": ["O"]}], "--task tagger", "line 1: a sentence has 2 tokens but 1 tags"),
        ([{"tokens": ["a"], "tags": ["S-PER"]}], "--task tagger", "not a BIO tag"),
        ([{"text": "all lower"}], "--task truecaser", "both capitalised and lower-case"),
        (TWO_ROWS, "--task genre", "at least two classes"),
        (TWO_ROWS, "--confidence 1", "confidence is wrong: it must be above 0.5 and below 1, not 1.0"),
        (TWO_ROWS, "--cost nan", "cost is wrong: it must be above 0 and at most 1000000, not nan"),
        (TWO_ROWS, "--holdout 0.9", "--holdout must be from 0 to 0.5, not 0.9"),
        (TWO_ROWS, "--background rows.jsonl", "needs --task truecaser"),
        (TWO_ROWS, "absent.jsonl", "cannot read absent.jsonl"),
    ],
)
def test_train_rejects_invalid_input(shell, rows, options, expected_message):
    shell.write_rows("rows.jsonl", rows)
    assert expected_message in shell.get_error(f"train rows.jsonl {options} --out m.model")
    assert not Path("m.model").exists()


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("score films.jsonl films.jsonl", "not a model"),
        ("score films.model films.jsonl --genres films.model", "not --task genre"),
        ("score films.model films.jsonl --genres absent.model", "cannot read absent.model"),
        ("score films.model films.jsonl --every 1m", "needs --start"),
        ("score films.model films.jsonl --start 2026-01-01 --every 1000y", "past the year 9999"),
        (f"score films.model films.jsonl --name {'n' * 300}", "limit of 256"),
        ("score films.model films.jsonl --out p.csv", "JSON Lines"),
        ("score films.model films.jsonl --out films.jsonl", "one of the inputs"),
        ("train films.jsonl --out films.jsonl", "one of the inputs"),
    ],
)
def test_invalid_arguments_are_rejected(shell, films_model, command, expected_message):
    assert expected_message in shell.get_error(command)


def test_a_failure_leaves_existing_output_unchanged(shell, films_model):
    shell.write_rows("broken.jsonl", [*generate_reviews("film", 2100), {"text": [1]}])
    Path("p.jsonl").write_text("earlier")
    assert "line 2101" in shell.get_error("score films.model broken.jsonl --out p.jsonl")
    assert Path("p.jsonl").read_text() == "earlier"
    assert not list(Path().glob(".*"))
