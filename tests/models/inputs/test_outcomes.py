import json

import numpy as np
import pytest

import driftwire
from tests.models.inputs.streams import NEW_TOPIC, draw_topics, generate_texts

# Each is an output that predicts the second class or the first, with a margin of 2.2, and the two classes' labels.
OUTPUTS_BY_MODEL = {
    "probability": ({"scores": 0.9}, {"scores": 0.1}, "1", "0"),
    "sigmoid": (*({"scores": [{"label": "toxic", "score": score}]} for score in (0.9, 0.1)), "toxic", "clean"),
    "multi-label": (*({"scores": {"a": 0.9, "b": score, "c": 0.05}} for score in (0.9, 0.1)), ["a", "b"], ["a"]),
    "class-id": ({"scores": 7}, {"scores": 3}, "7", "3"),
}
EXPECTED_CLASSES = {"probability": "0", "sigmoid": "not toxic", "multi-label": "a", "class-id": "3"}


def test_outputs_are_read_as_their_score_kind():
    """The model is always right on the new topic, where it predicts the first class."""
    rng = np.random.default_rng(0)
    topics = draw_topics(rng, 700, 500, 700, 0.4)
    texts, is_first = generate_texts(rng, topics), (topics == NEW_TOPIC) | (rng.random(700) < 0.3)
    records = [
        {"id": index, "timestamp": 1_767_225_600 + index, "model": model, "text": text}
        | outputs[int(is_first[index])]
        | {"label": outputs[2 + int(is_first[index])]}
        for index, text in enumerate(texts)
        for model, outputs in OUTPUTS_BY_MODEL.items()
    ]
    result = driftwire.replay(predictions=records)
    incidents = {each["model"]: each for each in result.incidents.to_pylist() if each["kind"] == "input"}
    assert len(result.rejected) == 0
    for model, expected_class in EXPECTED_CLASSES.items():
        explanation = json.loads(incidents[model]["explanation"])
        affected, rest = explanation["affected"], explanation["rest"]
        assert (affected["accuracy"], rest["accuracy"]) == (1, 1)
        assert affected["classes"][expected_class] > 0.9
        assert affected["mean_margin"] == (None if model == "class-id" else pytest.approx(2.2, abs=0.01))
