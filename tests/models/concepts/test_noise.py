"""Rare concepts are monitored, and recurring patterns and idle incidents make no standing noise."""

from random import Random

import pytest

from driftwire.models.concepts.incidents.recurring_loads import RecentLoads
from driftwire.models.times import DAY, HOUR, SECOND, to_datetime
from tests.models.concepts.streams import (
    START,
    TOPICS,
    draw_tags,
    generate_news,
    run_monitor,
    select_opened,
    select_paging,
)


def generate_rare_concept(seed, get_topic, *, sample_count=140, interval=20, length=7000):
    """Return a stream in which every `interval`-th document is tagged Jaguar, and has the tags of `get_topic`."""
    random, stream = Random(seed), generate_news(length, seed=seed)
    for number in range(sample_count):
        stream[interval * number] = ["Jaguar", *draw_tags(random, get_topic(number))]
    return stream


@pytest.mark.parametrize("seed", range(3))
def test_a_second_meaning_after_fifty_documents_opens_an_incident_that_pages(seed):
    stream = generate_rare_concept(seed, lambda number: "sport" if number >= 50 and number % 2 else "space")
    results = run_monitor(stream)
    [incident], [paging] = select_opened(results), select_paging(results)
    assert incident.subject.concept == paging.subject.concept == "Jaguar"
    assert 50 * 20 < int(incident.trigger_id) < 90 * 20
    assert incident.explanation["gained"][0]["concept"].startswith("sport")
    assert run_monitor(generate_rare_concept(seed, lambda number: "space")).findings == []


@pytest.mark.parametrize(("sample_count", "reason"), [(65, "too few documents"), (95, "has lasted")])
def test_an_incident_without_enough_further_documents_resolves_within_four_months(sample_count, reason):
    stream = generate_rare_concept(0, lambda number: "sport" if number >= 50 else "space", sample_count=sample_count)
    stream += generate_news(1000)
    opened, *_, resolved = findings = run_monitor(stream).findings
    assert (opened.change, resolved.change, resolved.subject) == ("opened", "resolved", opened.subject)
    assert resolved.time - findings[-2].time < 120 * DAY
    assert reason in resolved.summary


@pytest.mark.parametrize("has_fixed_tags", [True, False])
def test_a_nightly_import_is_one_incident(has_fixed_tags):
    stream, times, news = [], [], generate_news(60 * 200)
    for day in range(60):
        stream += news[200 * day : 200 * (day + 1)]
        times += [START + day * DAY + index * DAY // 220 for index in range(200)]
        if day >= 10:
            tags = ["Amazon", "retail 0", "Prices"] if has_fixed_tags else [f"Feed {day}", f"Batch {day}"]
            stream += [[*tags, f"County {index}"] for index in range(150)]
            times += [START + day * DAY + 23 * HOUR + index * SECOND // 10 for index in range(150)]
    results = run_monitor(stream, times=times)
    assert [finding.explanation["change"] for finding in select_opened(results, "corpus")] == ["bulk load"]
    assert len(select_opened(results)) <= 1  # from the documents that precede each load's detection
    assert select_paging(results) == []


@pytest.mark.parametrize(
    ("delay", "concepts", "expected"),
    [
        (30 * DAY + 5 * HOUR, ["a", "c"], True),
        (7 * DAY - HOUR, ["c"], True),
        (DAY + 5 * HOUR, ["c"], False),
        (36 * DAY, ["a", "b"], False),
    ],
)
def test_a_load_recurs_if_a_recent_one_had_its_concepts_or_its_time_of_day(delay, concepts, expected):
    loads = RecentLoads()
    assert not loads.add_load(START, ["a", "b"])
    assert loads.add_load(START + delay, concepts) == expected


@pytest.mark.parametrize("first_day", range(7))
def test_a_weekend_topic_mix_does_not_page(first_day):
    random, stream, times = Random(first_day), [], []
    for index in range(22 * 600):
        time = START // DAY * DAY + first_day * DAY + index * DAY // 600
        topic = random.choice(("sport", "music") if to_datetime(time).weekday() >= 5 else TOPICS[4:])
        stream.append([*draw_tags(random, topic), *["London"] * (random.random() < 0.3)])
        times.append(time)
    results = run_monitor(stream, times=times)
    assert select_paging(results) == []
    assert [finding for finding in select_opened(results) if finding.time > times[0] + 14 * DAY] == []


def test_a_second_meaning_in_a_quarter_of_the_documents_pages():
    results = run_monitor(generate_news(5000, retail_probability=lambda index: 0.25 * (index >= 3000)))
    assert [finding.subject.concept for finding in select_paging(results)] == ["Amazon"]


def test_a_tag_with_only_generic_neighbours_is_not_renamed_to_the_next_such_tag():
    stream = [[*tags, "Politics", "World"] for tags in generate_news(4000)]
    stream[::9] = [["Opinion" if index < 350 else "Video", "Politics", "World"] for index in range(len(stream[::9]))]
    assert select_paging(run_monitor(stream)) == []
