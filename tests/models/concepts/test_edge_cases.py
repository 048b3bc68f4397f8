"""Irregular streams, spellings, patterns, limits and invalid options."""

from random import Random

import pytest

from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.errors import InvalidOptionError
from driftwire.models.times import DAY, HOUR, SECOND, YEAR, Duration
from tests.models.concepts.streams import (
    START,
    build_batch,
    create_monitor,
    drain_statuses_by_concept,
    draw_tags,
    generate_news,
    make_step,
    run_monitor,
    select_opened,
    select_windows,
)


def test_eight_documents_are_warming_up():
    monitor = create_monitor()
    assert monitor.observe(build_batch([["Police", "London"]] * 8)).findings == []
    police = drain_statuses_by_concept(monitor)["Police"]
    assert (police.documents, police.needed, police.change) == (8, 42, None)
    assert (police.first_seen, police.last_seen) == (START, START + 7 * HOUR)
    assert monitor.drain_statuses() == []


def test_a_tag_first_seen_after_warm_up_is_counted_and_named():
    stream = generate_news(4000)
    stream[3000:] = [["Amazon", "Kindle"] if "Amazon" in tags else tags for tags in stream[3000:]]
    monitor = create_monitor()
    [incident] = select_opened(monitor.observe(build_batch(stream)))
    assert (incident.explanation["gained"][0]["concept"], incident.explanation["gained"][0]["before"]) == ("Kindle", 0)
    assert drain_statuses_by_concept(monitor)["Kindle"].documents == sum("Kindle" in tags for tags in stream)


@pytest.mark.parametrize("resolution", [1, DAY])
def test_a_bulk_load_is_one_corpus_incident_and_leaves_the_references_usable(resolution):
    stream = generate_news(7000, retail_probability=make_step(5000))
    times = [START + index * HOUR for index in range(7000)]
    stream[3000:3000] = [["Amazon", "retail 0", "retail 1", f"County {index}"] for index in range(500)]
    times[3000:3000] = [times[2999] + index * SECOND // 10 for index in range(500)]
    results = run_monitor(stream, times=[time // resolution * resolution for time in times])
    load, load_end, incident, *_ = results.findings
    assert (load.subject.kind, load.severity, load_end.change, load_end.subject) == (
        "corpus",
        "info",
        "resolved",
        load.subject,
    )
    assert "Amazon" in load.explanation["concepts"]
    assert incident.subject.concept == "Amazon"
    assert 5500 < int(incident.trigger_id) < 5650


def test_few_tags_and_coarse_timestamps_are_no_bulk_load():
    random = Random(0)
    stream = [["Amazon", *draw_tags(random, "nature" if index < 2000 else "retail", 2)] for index in range(3000)]
    results = run_monitor(stream, times=[START + index // 200 * DAY for index in range(3000)])
    assert [(finding.change, finding.subject.concept) for finding in results.findings] == [
        ("opened", "Amazon"),
        ("updated", "Amazon"),
        ("resolved", "Amazon"),
    ]


def test_silence_raises_nothing_and_resolves_nothing():
    stream = generate_news(4200, retail_probability=make_step(3500))
    times = [START + index * HOUR + 3 * YEAR * (index >= 4095) for index in range(4200)]
    monitor = create_monitor()
    findings = monitor.observe(build_batch(stream, times=times)).findings
    assert [(finding.change, finding.subject.concept) for finding in findings] == [
        ("opened", "Amazon"),
        ("updated", "Amazon"),
    ]
    assert drain_statuses_by_concept(monitor)["nature 0"].needed == 0


def test_spellings_are_one_concept_named_as_first_spelled():
    monitor = create_monitor()
    monitor.observe(build_batch([["Police", "Café"], ["police", " Police ", "Police"], ["Cafe\u0301", "", " "]]))
    rows = {name: (row.documents, row.spellings) for name, row in drain_statuses_by_concept(monitor).items()}
    assert rows == {"Police": (2, ["police", " Police "]), "Café": (2, ["Cafe\u0301"])}


def test_case_folding_can_be_switched_off():
    monitor = create_monitor(fold_case=False)
    monitor.observe(build_batch([["WHO", "who", "Café"], [" WHO", "Cafe\u0301"]]))
    assert {name: row.documents for name, row in drain_statuses_by_concept(monitor).items()} == {
        "WHO": 2,
        "who": 1,
        "Café": 2,
    }


def test_a_repeated_id_counts_once_and_differing_tags_are_counted():
    monitor = create_monitor()
    batch = build_batch([["a", "b"], ["b", "a"], ["a", "c"], ["a"]], ids=["1"] * 4, corpus=["x", "x", "x", "y"])
    assert monitor.observe(batch).counts == {"repeated": 1, "repeated_with_other_tags": 1}
    assert monitor.get_record_counts() == {"x": 1, "y": 1}
    assert "c" not in drain_statuses_by_concept(monitor)


def test_a_late_document_is_used_and_counted():
    monitor = create_monitor()
    assert monitor.observe(build_batch([["a"]] * 3, times=[START, START - DAY, START])).counts == {"late": 1}
    assert drain_statuses_by_concept(monitor)["a"].documents == 3


def test_empty_batches_and_documents():
    monitor = create_monitor()
    assert monitor.observe(build_batch([])).rows == []
    monitor.observe(build_batch([[], []]))
    assert (monitor.get_record_counts(), monitor.drain_statuses()) == ({"news": 2}, [])


def test_ignored_tags_are_neither_concepts_nor_neighbours():
    monitor = create_monitor(ignore=("internal-*", "[draft]"), flexible_bin=2)
    results = monitor.observe(build_batch([["a", "d", "INTERNAL-open", "[Draft]"]] * 2))
    assert drain_statuses_by_concept(monitor).keys() == {"a", "d"}
    assert [window.neighbours for window in select_windows(results)] == [{"d": 2}, {"a": 2}]


@pytest.mark.parametrize(("pattern", "incident_count"), [("ama*", 1), ("sport ?", 0)])
def test_only_watched_concepts_raise_incidents(pattern, incident_count):
    assert (
        len(select_opened(run_monitor(generate_news(4000, retail_probability=make_step(3000)), watch=(pattern,))))
        == incident_count
    )


def test_concepts_and_corpora_over_their_limits_are_dropped_and_counted():
    monitor = create_monitor(concept_limit=2, corpus_limit=1)
    results = monitor.observe(build_batch([["a", "b", "c"], ["c", "a"], ["a"]], corpus=["x", "x", "y"]))
    assert results.counts == {"over_concept_limit": 2, "over_corpus_limit": 1}
    assert drain_statuses_by_concept(monitor).keys() == {"a", "b"}


def test_idle_concepts_retire_without_affecting_the_others_and_may_return():
    stream = [
        [*tags, f"Week {index // 168}"]
        for index, tags in enumerate(generate_news(14_000, retail_probability=make_step(13_001)))
    ]
    stream += [["Week 0", "Amazon"]] * 50
    monitor = create_monitor(retire_concepts_after=Duration(60 * DAY), concept_limit=165)
    results = monitor.observe(build_batch(stream))
    assert not results.counts
    assert "Amazon" in [finding.subject.concept for finding in select_opened(results)]
    assert [window.number for window in select_windows(results) if window.concept == "Week 0"] == [0, 1, 2, 3]
    rows = drain_statuses_by_concept(monitor)
    assert (rows["Week 0"].documents, rows["Week 0"].first_seen, rows["Week 1"].documents) == (218, START, 168)


@pytest.mark.parametrize(
    ("options", "description"),
    [(None, "None"), ({"fold_case": False}, "{'fold_case': False}"), (ConceptOptions, "ConceptOptions")],
)
def test_options_of_the_wrong_type_are_rejected(options, description):
    with pytest.raises(InvalidOptionError, match=f"^options is wrong: expected .*ConceptOptions, got .*{description}"):
        ConceptMonitor(options)


@pytest.mark.parametrize(
    ("name", "value"), [("fixed_bin", 0), ("flexible_bin", 1), ("concept_scores", ["cosine"]), ("fold_case", "maybe")]
)
def test_invalid_option_values_are_rejected(name, value):
    with pytest.raises(InvalidOptionError, match=f"^{name} is wrong"):
        ConceptOptions(**{name: value})
