"""The files in format_1 were written by driftwire 0.1.0. Never regenerate them: every release must open them."""

import json
import pickle
from pathlib import Path

import pytest

from driftwire.agents.classifiers.files import load_model, save_model
from driftwire.models.classifiers.classifier import Classifier
from driftwire.models.classifiers.saved import from_bytes, to_bytes
from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.state import pack_state, unpack_state

FORMAT_1 = Path(__file__).with_name("format_1")
CLASSIFIER_BYTES = (FORMAT_1 / "classifier.model").read_bytes()
MODEL_NAMES = ["classifier", "features", "tagger", "genre", "truecaser", "familiarity"]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_models_of_the_first_release_still_give_the_same_output(shell, name):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())[name]
    records = shell.get_records(["score", str(FORMAT_1 / f"{name}.model"), str(FORMAT_1 / "input.jsonl")])
    assert len(records) == len(expected) > 0
    for record, fields in zip(records, expected, strict=True):
        assert {key: record[key] for key in fields} == pytest.approx(fields, abs=1e-6)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_tags_and_field_names_are_unchanged(name):
    saved = (FORMAT_1 / f"{name}.model").read_bytes()
    assert to_bytes(from_bytes(saved)) == saved


def test_a_model_with_integer_classes_can_be_saved_and_scored(shell):
    save_model(Classifier.train(["a fine film", "a dull film"], [1, 0]), "m.model")
    shell.write_rows("rows.jsonl", [{"text": "fine", "label": 1}, {"text": "dull", "label": 0}])
    assert load_model("m.model").predict(["fine", "dull"]).predicted.tolist() == [1, 0]
    assert shell.get_json("score m.model rows.jsonl --out p.jsonl")["accuracy"] == 1


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda model: save_model("m.model", model), "model must be a Classifier, .* not 'm.model'"),
        (lambda model: save_model(model, None), "path must be a file's path, not None"),
        (lambda model: save_model(model, "."), r"cannot write \.: Is a directory"),
        (lambda model: load_model(3), "path must be a file's path, not 3"),
        (lambda model: load_model("absent.model"), "cannot read absent.model: No such file"),
    ],
)
def test_save_and_load_reject_invalid_arguments(shell, call, expected_message):
    with pytest.raises(DriftwireError, match=expected_message):
        call(from_bytes(CLASSIFIER_BYTES))
    assert not list(Path().iterdir())


def test_a_model_predicts_the_same_after_saving(tmp_path):
    model = Classifier.train(["a fine film", "a dull film"], ["good", "bad"])
    save_model(model, tmp_path / "m.model")
    assert load_model(tmp_path / "m.model").predict(["fine"]).margin == model.predict(["fine"]).margin


def create_model_with_extra_class():
    state = unpack_state(CLASSIFIER_BYTES)
    state["model"]["linear"]["classes"].append("another")
    return pack_state(state)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (pack_state(unpack_state(CLASSIFIER_BYTES) | {"driftwire_model_format": 2}), "needs a newer driftwire"),
        (CLASSIFIER_BYTES[: len(CLASSIFIER_BYTES) // 2], "damaged"),
        (create_model_with_extra_class(), "damaged"),
        (b"", "not a model"),
        (pickle.dumps({"weights": [1]}), "not a model"),
    ],
    ids=["newer", "truncated", "inconsistent", "empty", "pickle"],
)
def test_invalid_model_files_are_rejected(shell, content, expected_message):
    Path("m.model").write_bytes(content)
    shell.write_rows("rows.jsonl", [{"text": "a"}])
    assert expected_message in shell.get_error("score m.model rows.jsonl")
