"""Ordinary files that are easy to misread, the `fields` setting and the sanity checks, through `replay`."""

import json
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

import driftwire
from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.sanity_checks import SampleChecks
from driftwire.agents.settings import load_settings
from driftwire.agents.sources import decode_source
from driftwire.models.errors import DriftwireError
from tests.agents.command_line import get_output, run_command

NOW = 1_780_000_000 * 10**6
PER_CLASS_FIELDS = {"id": "review", "label": "truth", "probabilities": {"bad": "p_bad", "good": "p_good"}}
PER_CLASS_RECORDS = [
    {"review": "a", "model": "m", "truth": "bad", "p_bad": 0.9, "p_good": 0.1},
    {"review": "b", "model": "m", "truth": "bad", "p_bad": 0.1, "p_good": 0.9},
]


def create_source(form, records, directory):
    if form == "csv":
        names = list(dict.fromkeys(name for record in records for name in record))
        rows = [names, *([str(record.get(name, "")) for name in names] for record in records)]
        (directory / "input.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        return directory / "input.csv"
    return pa.Table.from_struct_array(pa.array(records)) if form == "table" else records


def decode_columns(source, stream, names, **keywords):
    [chunk] = decode_source(source, stream, build_decoder(load_settings({}, keywords)), NOW)
    assert chunk.rejected == []
    return [tuple(row[name] for name in names) for row in chunk.decoded.batch.to_pylist()]


def replay_statuses(directory, **arguments):
    result = driftwire.replay(**arguments)
    result.save(directory / "results")
    with closing(sqlite3.connect(directory / "results" / "driftwire.db")) as connection:
        return connection.execute("SELECT model, records, labelled, correct, score_kind FROM models").fetchall()


@pytest.mark.parametrize("form", ["json", "table", "csv"])
@pytest.mark.parametrize("keywords", [{"fields": PER_CLASS_FIELDS}, {"models": {"m": {"fields": PER_CLASS_FIELDS}}}])
def test_fields_maps_one_column_for_each_class(form, keywords, tmp_path):
    source = create_source(form, PER_CLASS_RECORDS, tmp_path)
    assert decode_columns(source, "predictions", ("id", "predicted", "label", "margin"), **keywords) == [
        ("a", "bad", "bad", pytest.approx(2.1972246)),
        ("b", "good", "bad", pytest.approx(2.1972246)),
    ]


@pytest.mark.parametrize("form", ["json", "table"])
@pytest.mark.parametrize("path", ["subjects.uri", "subjects[].uri", "subjects.*.uri"])
def test_fields_maps_one_member_of_each_object(form, path, tmp_path):
    source = create_source(form, [{"subjects": [{"uri": "a"}, {"uri": "b"}]}, {"subjects": []}], tmp_path)
    assert decode_columns(source, "documents", ["concepts"], fields={"concepts": path}) == [(["a", "b"],), ([],)]


@pytest.mark.parametrize("form", ["json", "table", "csv"])
def test_each_model_has_its_own_fields_and_score_settings(form, tmp_path):
    records = [{"model": model, "margin": 1.0, "wx": 2.0} for model in "ab"]
    records += [{"model": model, "scores": -3.0} for model in "bc"]
    models = {"a": {"fields": {"margin": "wx"}}, "c": {"score_scale": "logits"}}
    assert decode_columns(
        create_source(form, records, tmp_path), "predictions", ("margin", "predicted"), models=models
    ) == [
        (2, None),
        (1, None),
        (-3, None),
        (3, "0"),
    ]


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        (
            "day,p,actual\n2026-03-01,0.03,0\n2026-03-02,0.2,0\n2026-03-03,0.96,1\n",
            {"model": "m", "fields": {"scores": "p", "label": "actual", "timestamp": "day"}},
            ("m", 3, 3, 3, "positive-class probability"),
        ),
        ("model,score,label\nm,0.96,1\nm,0.03,0\nm,0.2,1\n", {}, ("m", 3, 3, 2, "positive-class probability")),
        (
            "model,probabilities.NEG,probabilities.NEUTRAL,probabilities.POS,label\nm,.8,.1,.1,0\nm,.1,.8,.1,1\nm,.1,.1,.8,2\n",
            {"classes": ["NEG", "NEUTRAL", "POS"]},
            ("m", 3, 3, 3, "probabilities"),
        ),
        (
            "model,predicted,label\ncaf\u00e9,th\u00e9,the\u0301\ncafe\u0301,the\u0301,th\u00e9\n",
            {"models": {"cafe\u0301": {"warning_loss": 0.1}}},
            ("caf\u00e9", 2, 2, 2, "classes only"),
        ),
        (
            "model,labels,scores,label\nm,\"['b', 'a']\",\"[0.9, 0.1]\",b\nm,\"['a', 'b']\",\"[0.9, 0.1]\",a\n",
            {},
            ("m", 2, 2, 2, "probabilities"),
        ),
    ],
    ids=["one probability", "score and label", "numbered labels", "accents", "zero-shot"],
)
def test_a_small_file_gives_the_right_accuracy(text, settings, expected, tmp_path):
    (path := tmp_path / "input.csv").write_text(text, "utf-8")
    assert replay_statuses(tmp_path, predictions=path, **settings) == [expected]


def test_an_event_id_is_unique_within_its_source(tmp_path):
    def create_events(data):
        return [{"specversion": "1.0", "id": "e", "source": source, "type": "t", "data": data} for source in "abab"]

    arguments = {"predictions": create_events({"margin": 1}), "documents": create_events({"concepts": ["x", "y"]})}
    labels = [{"id": "e", "label": 1}]
    assert replay_statuses(tmp_path, **arguments, labels=labels, model="m") == [("m", 2, 1, 1, "signed margins")]
    assert driftwire.replay(documents=arguments["documents"]).irregular_counts == {"repeated": 2}


@pytest.mark.parametrize("form", ["json", "table", "csv"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": {"timestamp": "created"}}, "maps `timestamp` to `created`, but no record has that column"),
        ({"models": {"spam": {"fields": {"label": "truth"}}}}, r"in \[models.spam\] maps `label` to `truth`"),
        ({"models": {"Spam": {"classes": ["a", "b"]}}}, r"\[models.Spam\] match no .*did you mean 'spam'"),
    ],
    ids=range(3),
)
def test_a_setting_that_matches_nothing_is_an_error(form, settings, message, tmp_path):
    source = create_source(form, [{"model": "spam", "margin": 1.0, "created_at": "2026-03-01"}], tmp_path)
    with pytest.raises(DriftwireError, match=message):
        driftwire.replay(predictions=source, **settings)


SUSPICIOUS_RECORDS = {
    "predictions": [{"id": index, "model": "m", "margin": 0.5, "label": "spam"} for index in range(20)],
    "documents": [{"timestamp": 1772355600 + index, "concepts": ["tea, coffee"]} for index in range(5)],
}
EXPECTED_WARNINGS = [
    "20 of 20 predictions have no `timestamp`",
    "No document has two tags",
    "predicts only the class 'positive'",
    "margins have the size 0.5",
    "20 of its 20 labels name no known class",
]


def test_replay_and_explain_print_the_warnings(tmp_path):
    arguments = []
    for stream, records in SUSPICIOUS_RECORDS.items():
        (tmp_path / stream).write_text("\n".join(map(json.dumps, records)))
        arguments += [f"--{stream}", tmp_path / stream]
    result = run_command("replay", *arguments, "--out", tmp_path / "results")
    assert [warning for warning in EXPECTED_WARNINGS if warning not in result.err] == []
    explanation = get_output("explain", "m", "--database", tmp_path / "results", "--out", tmp_path / "m.html")
    assert "read as: signed margins" in explanation and "predicts only the class" in explanation


def test_doctor_checks_a_sample_before_any_worker_has_run():
    settings = load_settings({}, {"fields": {"segment": "region"}, "models": {"other": {"classes": ["a", "b"]}}})
    decoder, checks = build_decoder(settings), SampleChecks(settings, None)
    for stream, records in SUSPICIOUS_RECORDS.items():
        [chunk] = decode_source(records, stream, decoder, NOW)
        checks.add_sample(stream, chunk.decoded.batch, decoder.get_field_mapper(stream), NOW)
    score_kinds, problems = checks.run_checks()
    text = " ".join(problem.text for problem in problems)
    assert score_kinds == "read as signed margins for m"
    assert [warning for warning in [*EXPECTED_WARNINGS, "[models.other]"] if warning not in text] == []
    assert ["`region`" in problem.text for problem in problems if problem.is_error] == [True]


def test_clean_input_has_no_warnings():
    records = [{"at": 1772355600 + index, "model": "m", "margin": index - 9.5, "label": 1} for index in range(20)]
    assert driftwire.replay(predictions=records, fields={"timestamp": "at"}).warnings == []


@pytest.mark.parametrize("variant", ["Sport.", "\uff33port"])
def test_names_that_look_alike_give_a_warning(variant, tmp_path):
    def list_warnings(**arguments):
        return [warning for warning in driftwire.replay(**arguments).warnings if "look alike" in warning]

    documents = [{"timestamp": 1_767_225_600, "concepts": [tag, "News"]} for tag in ("Sport", "SPORT", variant)]
    (tmp_path / "mapping.csv").write_text(f"topic,concept\n{variant},Leisure\nNews,Affairs\n")
    assert not list_warnings(documents=documents[:2])
    assert len(list_warnings(documents=documents)) == 1
    assert len(list_warnings(documents=documents[:2], mapping=tmp_path / "mapping.csv")) == 1
    predictions = [{"timestamp": 1_767_225_600, "model": name, "margin": 1} for name in ("Sport", variant)]
    assert list_warnings(predictions=predictions) == [
        f"The models 'Sport' and {variant!r} count as different, though they look alike."
    ]
