"""Each kind of change, injected into a generated stream, gives the expected findings."""

from random import Random

import pytest

from driftwire.models.times import DAY, HOUR, SECOND
from tests.models.concepts.streams import (
    START,
    build_batch,
    create_monitor,
    draw_tags,
    generate_news,
    make_step,
    run_monitor,
    select_opened,
    select_paging,
)

SEEDS = range(4)


def list_names(share_changes):
    return [change["concept"] for change in share_changes]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_new_context_is_one_incident_with_an_explanation_and_a_resolution(seed):
    stream = generate_news(8000, seed=seed, retail_probability=make_step(3000))
    incident, lasting, resolved = run_monitor(stream).findings
    assert (incident.change, incident.subject.concept, incident.severity) == ("opened", "Amazon", "info")
    assert (lasting.change, lasting.severity, lasting.explanation["status"]) == ("updated", "warning", "lasting")
    assert int(lasting.trigger_id) < 3600
    assert incident.explanation["change"] == "context"
    assert 3000 < int(incident.trigger_id) < 3150
    assert "Amazon" in stream[int(incident.trigger_id)]
    assert abs(incident.onset - START - 3000 * HOUR) < 40 * HOUR
    assert all(name.startswith("retail") for name in list_names(incident.explanation["gained"])[:3])
    assert all(name.startswith("nature") for name in list_names(incident.explanation["lost"]))
    assert len(incident.explanation["examples"]) == 5
    for example in incident.explanation["examples"]:
        assert stream[int(example["id"])][1].startswith("retail")
        assert (example["title"], example["url"]) == (f"Title {example['id']}", f"https://news.example/{example['id']}")
    assert incident.summary.startswith("“Amazon” has changed context since 2020-04-")
    assert resolved.change == "resolved"
    assert "is now its reference" in resolved.summary


@pytest.mark.parametrize("seed", SEEDS)
def test_a_split_into_two_senses_is_a_broadening(seed):
    results = run_monitor(generate_news(8000, seed=seed, retail_probability=make_step(3000, 0.5)))
    [incident], [_] = select_opened(results), select_paging(results)
    assert (incident.subject.concept, incident.explanation["change"]) == ("Amazon", "broadened")
    assert 3000 < int(incident.trigger_id) < 3500


@pytest.mark.parametrize("seed", SEEDS)
def test_the_loss_of_a_sense_is_a_narrowing(seed):
    stream = generate_news(8000, seed=seed, retail_probability=lambda index: 0.5 * (index < 3000))
    results = run_monitor(stream)
    [incident], [_] = select_opened(results), select_paging(results)
    assert (incident.subject.concept, incident.explanation["change"]) == ("Amazon", "narrowed")
    assert all(name.startswith("retail") for name in list_names(incident.explanation["lost"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drift_over_years_is_one_incident(seed):
    stream = generate_news(40_000, seed=seed, retail_probability=lambda index: (index - 3000) / 30_000)
    results = run_monitor(stream)
    [incident], [_] = select_opened(results), select_paging(results)
    assert (incident.subject.concept, incident.explanation["gradual"]) == ("Amazon", True)
    assert list_names(incident.explanation["gained"])[0].startswith("retail")
    assert int(incident.trigger_id) < 22_000


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("old_tag", ["Amazon", "sport 0"])
def test_a_rename_is_one_incident_on_the_old_tag(seed, old_tag):
    stream = generate_news(11_000, seed=seed)
    stream[4000:] = [["New name" if tag == old_tag else tag for tag in tags] for tags in stream[4000:]]
    incident, resolved = run_monitor(stream).findings
    assert (incident.subject.concept, incident.severity, resolved.change) == (old_tag, "warning", "resolved")
    assert (incident.explanation["change"], incident.explanation["successor"]) == ("renamed", "New name")


def test_a_rename_is_found_before_a_tag_that_has_no_other_neighbour_raises_an_incident():
    stream = generate_news(5000)
    stream[::7] = [["Twitter" if index < 500 else "X", "Musk"] for index in range(len(stream[::7]))]
    [incident] = select_opened(run_monitor(stream))
    assert (incident.subject.concept, incident.explanation["change"]) == ("Twitter", "renamed")


def test_a_tag_that_stops_while_an_unrelated_one_starts_is_no_rename():
    stream = generate_news(7000, retail_probability=make_step(3000))
    stream[3000:] = [["Shop" if tag == "Amazon" else tag for tag in tags] for tags in stream[3000:]]
    assert "renamed" not in [finding.explanation["change"] for finding in select_opened(run_monitor(stream))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_permanent", [False, True])
def test_tenfold_volume_with_the_same_neighbours_is_no_incident(seed, is_permanent):
    random, stream, times = Random(seed), [], []
    for hour, tags in enumerate(generate_news(7000, seed=seed)):
        is_burst = "Amazon" in tags and hour >= 3000 and (is_permanent or hour < 4500)
        extra = [["Amazon", *draw_tags(random, "nature")] for _ in range(9 * is_burst)]
        stream += [tags, *extra]
        times += [START + hour * HOUR + offset * HOUR // 10 for offset in range(1 + len(extra))]
    assert run_monitor(stream, times=times).findings == []


@pytest.mark.parametrize("seed", SEEDS)
def test_one_cause_behind_many_concepts_is_a_corpus_incident(seed):
    random = Random(seed)
    stream = generate_news(16_000, seed=seed)
    stream[6000:] = [[*tags, "Pandemic"] if random.random() < 0.7 else tags for tags in stream[6000:]]
    results = run_monitor(stream)
    [corpus_incident] = select_opened(results, "corpus")
    assert list_names(corpus_incident.explanation["gained"]) == ["Pandemic"]
    assert len(corpus_incident.explanation["concepts"]) >= 5
    assert corpus_incident.explanation["examples"]
    assert len(select_opened(results)) >= 10
    for finding in select_opened(results):
        assert (finding.cause, finding.severity) == (corpus_incident.subject, "info")
    assert results.findings.index(corpus_incident) == 0
    assert corpus_incident.severity == "info"
    assert [finding.subject for finding in select_paging(results)] == [corpus_incident.subject]
    assert ("resolved", corpus_incident.subject) in [(finding.change, finding.subject) for finding in results.findings]


def test_an_accepted_cause_opens_no_more_corpus_incidents():
    stream = [[*tags, "Pandemic"] if index >= 6000 else tags for index, tags in enumerate(generate_news(9000))]
    batch, monitor = build_batch(stream), create_monitor()
    [corpus_incident] = select_opened(monitor.observe(batch[:7000]), "corpus")
    monitor.accept(corpus_incident.subject)
    assert select_opened(monitor.observe(batch[7000:]), "corpus") == []


def test_a_temporary_change_never_pages_and_resolves_as_a_passing_story():
    stream = generate_news(7000, retail_probability=lambda index: 3000 <= index < 3130)
    incident, resolved = run_monitor(stream).findings
    assert incident.subject == resolved.subject
    assert (incident.severity, resolved.severity) == ("info", "info")
    assert "was a passing story" in resolved.summary


def test_a_second_change_during_an_incident_is_a_new_incident():
    random, stream = Random(1), generate_news(6000, retail_probability=make_step(3000))
    stream[3700:] = [["Amazon", *draw_tags(random, "space")] if "Amazon" in tags else tags for tags in stream[3700:]]
    first, second = select_opened(run_monitor(stream))
    assert list_names(first.explanation["gained"])[0].startswith("retail")
    assert list_names(second.explanation["gained"])[0].startswith("space")


def test_accept_makes_the_present_context_the_reference():
    batch = build_batch(generate_news(9000, retail_probability=lambda index: 3000 <= index < 6000))
    monitor = create_monitor()
    [incident] = select_opened(monitor.observe(batch[:3400]))
    monitor.accept(incident.subject)
    assert monitor.observe(batch[3400:6000]).findings == []
    [reversal] = select_opened(monitor.observe(batch[6000:]))
    assert reversal.subject == incident.subject
    assert list_names(reversal.explanation["gained"])[0].startswith("nature")


@pytest.mark.parametrize("resolution", [1, DAY])
def test_an_unchanged_stream_opens_nothing_and_a_change_is_detected_at_any_time_resolution(resolution):
    times = [(START + index * HOUR // 4) // resolution * resolution for index in range(40_000)]
    stream = generate_news(40_000, retail_probability=make_step(39_000))
    [incident] = select_opened(run_monitor(stream, times=times))
    assert int(incident.trigger_id) > 39_000


def test_a_longer_false_alarm_interval_requires_more_evidence():
    stream = generate_news(5000, retail_probability=make_step(3000, 0.5))
    times = [START + index * SECOND for index in range(5000)]
    lenient, strict = (
        select_opened(run_monitor(stream, times=times, concept_min_effect=2, false_alarm_every=interval))[-1]
        for interval in ("1000", "1000y")
    )
    assert int(lenient.trigger_id) < int(strict.trigger_id)
    by_duration, by_count = (
        run_monitor(stream, times=times, false_alarm_every=interval) for interval in ("1h", "3600")
    )
    assert by_duration.findings == by_count.findings


def test_the_change_score_is_comparable_between_rare_and_frequent_concepts():
    random, stream = Random(0), generate_news(12_000)
    for index, tags in enumerate(stream):
        if index % 30 == 0:
            tags.append("Rare and stable")
        elif index % 30 == 1:
            stream[index] = ["Rare and changed", *draw_tags(random, "law" if index < 9000 else "food")]
    monitor = create_monitor(watch=("nothing",))
    monitor.observe(build_batch(stream))
    changes = {status.concept: status.change for status in monitor.drain_statuses() if status.change is not None}
    assert max(changes, key=changes.get) == "Rare and changed"
    assert max(changes["Rare and stable"], changes["Amazon"]) < 0.15
