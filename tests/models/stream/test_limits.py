"""At a limit, rarely used subjects make room, and whatever is still lost opens one `feed` incident."""

from random import Random

import pytest

from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state
from driftwire.models.times import HOUR
from tests.models.stream.feeding import ShardRunner, make_command
from tests.streams import START, generate_margins, make_predictions

MARGINS = generate_margins(0, (1500, 4), (300, 1))


def make_records(key_column, names, first=0, **fields):
    stream, values = ("predictions", {"margin": 1}) if key_column == "model" else ("documents", {"concepts": ["a"]})
    return [
        (stream, {"id": str(index), "timestamp": START + index, key_column: name} | values | fields)
        for index, name in enumerate(names, first)
    ]


def run_in_two_ways(spec, records, **settings):
    """Return one runner, having checked that small batches and a restart change none of its results."""
    whole, split = ShardRunner(spec, **settings), ShardRunner(spec, **settings)
    whole.send(records)
    split.send(records[: len(records) // 2], 37)
    split.restart(**settings)
    split.send(records[len(records) // 2 :], 101)
    assert split.collect_results() == whole.collect_results()
    return whole


def run_versions(get_version, margins=MARGINS):
    records = [("predictions", each | {"version": get_version(int(each["id"]))}) for each in make_predictions(margins)]
    return run_in_two_ways(MARGIN_MONITOR, records)


def test_24_live_versions_lose_nothing():
    runner = run_versions(lambda index: str(index % 24), MARGINS[:1200])
    assert not runner.count_irregular() and not runner.list_alerts()


def test_a_version_for_each_record_is_monitored_and_reported():
    runner = run_versions(str)
    assert runner.list_alerts("margin")[0].data.version == "(other)"
    assert [alert.data.explanation["count"] for alert in runner.list_alerts("feed")] == [1, 10, 100, 1000]
    assert runner.list_feed_changes()[-1] == ("updated", "m", "too_many_versions", "warning")


def test_a_real_version_takes_the_slot_of_a_one_off_version():
    runner = run_versions(lambda index: "real" if index > 200 and index % 2 else str(index))
    rows, _ = runner.collect_results()
    assert [row.records for row in rows.values() if hasattr(row, "needed") and row.version == "real"] == [800 - 9]
    assert runner.count_irregular().keys() == {"pooled_version"}


@pytest.mark.parametrize(("spec", "setting"), [(MARGIN_MONITOR, "max_models"), (CONCEPT_MONITOR, "corpus_limit")])
def test_one_off_names_make_room_for_a_real_one(spec, setting):
    names = ["real" if index >= 100 and index % 20 == 0 else f"one-off-{index}" for index in range(400)]
    runner = run_in_two_ways(spec, make_records(spec.key, names), **{setting: 48})
    assert runner.shard.pipeline.monitor.get_record_counts()["real"] == 15
    assert not runner.count_irregular()
    assert {change[1:] for change in runner.list_feed_changes()} == {("one-off-0", "evicted", "info")}


@pytest.mark.parametrize(
    ("spec", "setting", "problem"),
    [(MARGIN_MONITOR, "max_models", "too_many_models"), (CONCEPT_MONITOR, "corpus_limit", "over_corpus_limit")],
)
def test_refused_names_open_one_incident_that_resolves(spec, setting, problem):
    names = ["a", "b"] * 200 + [f"new-{index}" for index in range(150)]
    records = make_records(spec.key, names) + make_records(spec.key, ["a"] * 40, first=4500)
    runner = run_in_two_ways(spec, records, **{setting: 2})
    runner.send_tick(START + 4600)
    severities = ["info", "info", "warning", "warning"]
    changes = zip(["opened", "updated", "updated", "resolved"], severities, strict=True)
    assert runner.list_feed_changes() == [(change, "new-0", problem, severity) for change, severity in changes]
    assert "150" in runner.list_alerts("feed")[-1].data.resolution


def test_tags_and_labels_past_their_limits_are_reported_until_the_key_is_deleted():
    random = Random(0)
    scores = {f"label-{index}": random.random() for index in range(101)}
    cases = [
        (CONCEPT_MONITOR, "over_concept_limit", {"concepts": ["a", "b", "c"]}, {"concept_limit": 2}),
        (MARGIN_MONITOR, "too_many_labels", {"margin": None, "probabilities": scores}, {"score_kind": "multi-label"}),
    ]
    for spec, problem, fields, settings in cases:
        runner = run_in_two_ways(spec, make_records(spec.key, ["private-name"] * 110, **fields), **settings)
        assert runner.list_feed_changes()[-1] == ("updated", "private-name", problem, "warning")
        runner.send([make_command(START + 200, "delete", **{spec.key: "private-name"})])
        assert runner.list_feed_changes()[-1][0] == "resolved"
        assert b"private-name" not in pack_state(runner.shard.snapshot())


def test_a_nightly_loss_does_not_open_an_incident_every_night():
    runner = ShardRunner(CONCEPT_MONITOR, concept_limit=1)
    for hour in range(24 * 10):
        tags = ["a", "b"] if hour % 24 == 0 else ["a"]
        runner.send(make_records("corpus", ["c"], first=3600 * hour, concepts=tags))
        runner.send_tick(START + 3600 * hour, HOUR)
    assert [change for change, *_ in runner.list_feed_changes()] == ["opened", "resolved", "opened"]


def test_a_mute_outlasts_a_thousand_others():
    runner = ShardRunner(MARGIN_MONITOR)
    models = ["m", *map(str, range(1001))]
    runner.send([make_command(START - 2000 + i, "mute", model=model, duration="1d") for i, model in enumerate(models)])
    runner.send([("predictions", record) for record in make_predictions(MARGINS)])
    assert runner.shard.pipeline.tracker.open_incidents and not runner.list_alerts()
