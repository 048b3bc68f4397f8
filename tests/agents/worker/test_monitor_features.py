"""Each feature of the two built-in monitors, through `replay`, which runs the same pipeline as the worker."""

import json
import math
from pathlib import Path
from random import Random

import pytest

from tests.agents.command_line import replay_records
from tests.end_to_end.harness import read_stored_rows
from tests.streams import START, generate_margins, make_predictions, write_lines

TOPICS = ("cats", "cars", "food", "law")
TAGS_PER_TOPIC = 8


@pytest.fixture
def run_replay(tmp_path, monkeypatch):
    """A function from the text of `driftwire.toml` and each stream's records to the opened incidents and the rows."""
    monkeypatch.chdir(tmp_path)

    def replay_streams(settings="", **records_by_stream):
        Path("driftwire.toml").write_text(settings)
        pairs = [(stream, record) for stream, records in records_by_stream.items() for record in records]
        output_directory = replay_records(tmp_path, pairs)
        assert not (output_directory / "rejected.jsonl").read_text()
        alerts = map(json.loads, (output_directory / "alerts.jsonl").read_text().splitlines())
        incidents = [alert["data"] for alert in alerts if alert["type"].endswith("opened")]
        return incidents, read_stored_rows(f"sqlite:///{output_directory / 'driftwire.db'}")

    return replay_streams


def add_labels(predictions, random, get_accuracy):
    """`get_accuracy(absolute_margin)` is the probability that a label agrees with the margin's sign."""
    labelled_predictions = []
    for prediction in predictions:
        is_correct = random.random() < get_accuracy(abs(prediction["margin"]))
        labelled_predictions.append(prediction | {"label": (prediction["margin"] > 0) == is_correct})
    return labelled_predictions


def generate_documents(document_count, get_extra_tags):
    """Each document has three tags of one topic, and `get_extra_tags(topic, fraction_of_stream)`."""
    random = Random(9)
    for index in range(document_count):
        topic = random.choice(TOPICS)
        tags = [f"{topic}{number}" for number in random.sample(range(TAGS_PER_TOPIC), 3)]
        tags += get_extra_tags(topic, index / document_count)
        yield {"id": index, "timestamp": START + 3600 * index, "concepts": tags}


def get_drifting_tags(topic, progress):
    """The tag `Jaguar` moves from cats to cars."""
    jaguar_topic = "cars" if progress > 0.7 else "cats"
    return ["Jaguar"] if topic == jaguar_topic else []


def test_a_reference_file_replaces_the_warm_up(run_replay):
    write_lines(Path("reference.jsonl"), make_predictions(generate_margins(1, (1000, 4))))
    predictions = make_predictions(generate_margins(2, (100, 1)))
    [incident], _ = run_replay('reference = "reference.jsonl"', predictions=predictions)
    assert int(incident["trigger_id"]) < 50


def test_each_model_has_its_own_false_alarm_interval_and_detector(run_replay):
    settings = """
        [models.sensitive]
        false_alarm_every = 100
        [models.scanned]
        margin_detector = "rank-scan"
    """
    stationary_margins = generate_margins(3, (10_000, 4))
    shifted_margins = generate_margins(4, (1000, 4), (200, 2))
    predictions = [
        *make_predictions(stationary_margins, "sensitive"),
        *make_predictions(stationary_margins),
        *make_predictions(shifted_margins, "scanned"),
    ]
    incidents, _ = run_replay(settings, predictions=predictions)
    detections = {(incident["model"], incident["explanation"]["detector"]) for incident in incidents}
    assert detections == {("sensitive", "cusum"), ("scanned", "rank-scan")}


def test_a_multi_class_model_s_incident_names_the_segment_and_the_class_distribution(run_replay):
    random = Random(5)
    predictions = []
    for index in range(2500):
        segment = random.choice(["web", "app", "mail"])
        logits = {name: random.gauss(0, 0.3) for name in "abc"}
        if index >= 2000 and segment == "app":
            logits["c"] += 1
        else:
            logits[random.choice("abc")] += 4
        predictions.append(
            {"id": index, "timestamp": START + index, "model": "m", "logits": logits, "segment": segment}
        )
    _, rows = run_replay(predictions=predictions)
    [explanation] = [row["explanation"] for row in rows["incidents"].values()]
    assert explanation["segment"] == "app"
    assert explanation["classes"]["after"]["c"] > explanation["classes"]["before"]["c"] + 0.1


def test_a_new_version_opens_one_incident_only_if_it_differs(run_replay):
    random = Random(6)
    positive_rates = (0.5, 0.5, 0.9)  # of versions 0, 1 and 2
    signs = [1 if random.random() < rate else -1 for rate in positive_rates for _ in range(1000)]
    margins = [sign * margin for sign, margin in zip(signs, generate_margins(6, (3000, 4)), strict=True)]
    predictions = [record | {"version": f"v{index // 1000}"} for index, record in enumerate(make_predictions(margins))]
    incidents, _ = run_replay(predictions=predictions)
    assert [incident["version"] for incident in incidents] == ["v2"]


def test_labels_that_precede_their_predictions_detect_a_fall_in_accuracy(run_replay):
    random = Random(7)
    predictions = make_predictions(generate_margins(7, (1500, 4)))
    labelled_predictions = add_labels(predictions[:1000], random, lambda _: 0.95)
    labelled_predictions += add_labels(predictions[1000:], random, lambda _: 0.6)
    labels = [
        {"id": record["id"], "model": "m", "timestamp": record["timestamp"] - 100, "label": record["label"]}
        for record in labelled_predictions
    ]
    [incident], rows = run_replay(predictions=predictions, labels=labels)
    assert incident["kind"] == "accuracy"
    assert 1000 < int(incident["trigger_id"]) < 1200
    assert rows["models"]["m", ""]["labelled"] == 1500


@pytest.mark.parametrize(("mean_before", "mean_after", "expected_severity"), [(3, 1, "critical"), (9, 6, "info")])
def test_severity_follows_the_estimated_accuracy_loss(run_replay, mean_before, mean_after, expected_severity):
    def get_accuracy(absolute_margin):
        return 1 / (1 + math.exp(-absolute_margin))

    predictions = make_predictions(generate_margins(8, (4000, mean_before), (1000, mean_after)))
    _, rows = run_replay(predictions=add_labels(predictions[:4000], Random(8), get_accuracy) + predictions[4000:])
    assert [row["severity"] for row in rows["incidents"].values()] == [expected_severity]
    last_window = predictions[-250:]
    expected_accuracy = sum(get_accuracy(abs(record["margin"])) for record in last_window) / len(last_window)
    assert rows["margin_windows"]["m", "", 19]["estimated_accuracy"] == pytest.approx(expected_accuracy, abs=0.06)


def test_a_rename_is_one_incident_on_the_old_tag(run_replay):
    def get_renamed_tags(topic, progress):
        return ["Old" if progress < 0.7 else "New"] if topic == "law" else []

    [incident], _ = run_replay(documents=generate_documents(4000, get_renamed_tags))
    explanation = incident["explanation"]
    assert (incident["concept"], explanation["change"], explanation["successor"]) == ("Old", "renamed", "New")


@pytest.mark.parametrize(
    ("settings", "expected_concepts", "is_stored"),
    [('watch = ["jag*"]', ["Jaguar"], True), ('watch = ["law*"]', [], True), ('ignore = ["jag*"]', [], False)],
)
def test_patterns_select_the_watched_and_the_stored_concepts(run_replay, settings, expected_concepts, is_stored):
    incidents, rows = run_replay(settings, documents=generate_documents(3000, get_drifting_tags))
    assert [incident["concept"] for incident in incidents] == expected_concepts
    assert (("default", "Jaguar") in rows["concepts"]) == is_stored


def test_only_the_selected_concept_scores_are_stored(run_replay):
    settings = 'concept_scores = ["fixed-cosine", "flexible-kl"]'
    _, rows = run_replay(settings, documents=generate_documents(3000, get_drifting_tags))
    stored_scores = {
        (row["bins"], column)
        for row in rows["concept_windows"].values()
        for column in ("cosine", "plain_cosine", "kl")
        if row[column] is not None
    }
    assert stored_scores == {("fixed", "cosine"), ("flexible", "kl")}


def test_text_is_tagged_from_a_mapping(run_replay):
    tags = [f"{topic}{number}" for topic in TOPICS for number in range(TAGS_PER_TOPIC)]
    mapping_lines = ["topic,concept", *(f"{tag},{tag}" for tag in tags), "Jaguar,Panthera onca"]
    Path("mapping.csv").write_text("\n".join(mapping_lines))
    documents = list(generate_documents(3000, get_drifting_tags))
    for document in documents:
        document["text"] = " and ".join(document.pop("concepts"))
    [incident], _ = run_replay('mapping = "mapping.csv"', documents=documents)
    assert incident["concept"] == "Panthera onca"
