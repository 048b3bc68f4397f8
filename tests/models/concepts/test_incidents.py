"""The parts of `incidents`, against values worked out by hand."""

import math
from random import Random

import numpy as np
import pytest

from driftwire.models.concepts.accumulator import REFERENCE
from driftwire.models.concepts.incidents.earlier_context import measure_retention, record_context
from driftwire.models.concepts.incidents.registry import IncidentRegistry
from driftwire.models.concepts.incidents.shifts import ContextShift
from driftwire.models.concepts.incidents.thresholds import compute_required_evidence
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.state import CorpusState
from driftwire.models.false_alarms import FalseAlarmInterval
from driftwire.models.incidents.findings import Subject
from driftwire.models.times import DAY, SECOND, YEAR
from tests.models.concepts.streams import build_batch, create_monitor, draw_tags, generate_news

CAUSE = Subject("corpus", corpus="news", concept="Pandemic")


def create_shift(before, after):
    neighbour_ids = 10 + np.arange(len(before))
    return ContextShift(0, np.arange(50), REFERENCE, 200.0, neighbour_ids, np.array(before), np.array(after))


def create_finding(registry, concept):
    explanation = {"gained": [{"concept": "Pandemic", "before": 0.0, "after": 0.6}], "examples": []}
    subject = Subject("concept", corpus="news", concept=concept)
    return registry.findings.create(subject, registry.findings.time, "info", "Changed.", explanation)


def attribute_findings(registry, indices):
    """Attribute a finding of each numbered concept to the cause, and return the findings that this emits."""
    for index in indices:
        registry.attribute_cause("Pandemic", create_finding(registry, f"concept {index}"))
    return registry.findings.drain()


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [([0.9, 0.0], [0.1, 0.8], "context"), ([0.9, 0.0], [0.5, 0.4], "broadened"), ([0.5, 0.4], [0.9, 0.0], "narrowed")],
)
def test_a_shift_is_classified(before, after, expected):
    assert create_shift(before, after).classify_change() == expected


def test_a_rise_from_a_low_share_ranks_first_and_small_changes_are_omitted():
    shift = create_shift([0.5, 0.01, 0.3, 0.4], [0.7, 0.2, 0.31, 0.1])
    assert (shift.gained.tolist(), shift.lost.tolist()) == ([1, 0], [3])


def test_a_neighbour_s_contribution_is_its_fraction_of_the_squared_changes():
    shift = create_shift([0.0, 0.0, 0.5], [0.3, 0.4, 0.0])
    assert shift.compute_contribution([10]) == pytest.approx(0.09 / 0.5)
    assert shift.compute_contribution([10, 12], gains_only=True) == pytest.approx(0.09 / 0.25)


@pytest.mark.parametrize(
    ("interval", "time_step", "test_count"),
    [("10000", SECOND, 6000), ("10000s", SECOND, 6000), ("10000d", DAY, 6000), ("10", SECOND, 20)],
)
def test_the_required_evidence_is_the_log_of_the_tests_in_one_interval(interval, time_step, test_count):
    """With 4 mentions in each document, 10,000 documents make 10,000 * 4 * 0.15 tests."""
    state = CorpusState(ConceptOptions())
    state.reserve_history(100, 400)
    state.history.times[:100] = np.arange(100) * time_step
    state.corpus["document_count"] = state.corpus["history_length"] = 100
    state.corpus["sample_mention_count"], state.corpus["last_time"] = 400, 99 * time_step
    assert compute_required_evidence(state, FalseAlarmInterval.parse(interval)) == pytest.approx(math.log(test_count))


@pytest.mark.parametrize(("story_length", "turnover", "retention"), [(400, 0, 0.9), (100, 0.9, 0)])
def test_successive_stories_have_a_high_turnover_and_no_retention(story_length, turnover, retention):
    random, stream, monitor = Random(0), generate_news(4000), create_monitor(watch=("nothing",))
    stream[::10] = [["Courts", *draw_tags(random, f"Trial {number // story_length}")] for number in range(400)]
    monitor.observe(build_batch(stream))
    state = monitor._corpora["news"]._state
    concept_id = state.vocabulary.find_id("Courts")
    samples = state.find_samples(concept_id, 400)
    context = record_context(state, concept_id, samples[100:])
    assert context.turnover == pytest.approx(turnover, abs=0.1)
    assert measure_retention(state, concept_id, context, samples[:100]) == pytest.approx(retention, abs=0.1)


def test_the_incident_count_halves_each_year():
    registry = IncidentRegistry("news")
    registry.open_incident(create_finding(registry, "Amazon"), 200)
    registry.findings.set_trigger(YEAR, "second")
    registry.open_incident(create_finding(registry, "Amazon"), 200)
    registry.findings.set_trigger(3 * YEAR, "third")
    assert registry.compute_decayed_incident_count("Amazon") == (1 / 2 + 1) / 4


def test_a_cause_opens_at_five_concepts_and_its_count_follows_each_further_one():
    registry = IncidentRegistry("news")
    assert attribute_findings(registry, range(4)) == []
    opened, *members = attribute_findings(registry, [4])
    assert (opened.change, opened.subject, opened.severity) == ("opened", CAUSE, "info")
    assert [(member.cause, member.severity) for member in members] == [(CAUSE, "info")] * 5
    *_, updated, _ = attribute_findings(registry, range(5, 37))
    assert (updated.change, updated.severity, updated.explanation["concept_count"]) == ("updated", "info", 37)
    assert "37 concepts" in updated.summary


@pytest.mark.parametrize(("monitored_count", "expected_count"), [(200, 20), (8, 5)])
def test_a_cause_pages_once_it_has_lasted_in_enough_concepts(monitored_count, expected_count):
    registry = IncidentRegistry("news")
    attribute_findings(registry, range(30))
    for index in [0, *range(expected_count - 1)]:
        registry.causes.add_lasting_member(CAUSE, f"concept {index}", monitored_count)
    assert registry.findings.drain() == []
    for index in (28, 29):
        registry.causes.add_lasting_member(CAUSE, f"concept {index}", monitored_count)
    assert [(finding.subject, finding.severity) for finding in registry.findings.drain()] == [(CAUSE, "warning")]


@pytest.mark.parametrize(("delay", "finding_count"), [(29 * DAY, 6), (30 * DAY, 0)])
def test_a_cause_s_concepts_must_change_within_thirty_days(delay, finding_count):
    registry = IncidentRegistry("news")
    attribute_findings(registry, [0])
    registry.findings.set_trigger(delay, "later")
    assert len(attribute_findings(registry, range(1, 5))) == finding_count


def test_a_cause_resolves_once_three_quarters_of_its_concepts_have_closed():
    registry = IncidentRegistry("news")
    attribute_findings(registry, range(8))
    for index in range(5):
        registry.accept_incident(registry.get_open_incident(f"concept {index}"))
    assert registry.findings.drain() == []
    registry.remove_concepts({"concept 5"})
    resolved = [(finding.change, finding.subject.name) for finding in registry.findings.drain()]
    assert resolved == [("resolved", "concept 5"), ("resolved", "Pandemic")]


def test_an_accepted_bulk_load_is_not_resolved_again():
    registry = IncidentRegistry("news")
    registry.findings.open(registry.findings.create(Subject("corpus", corpus="news"), 0, "info", "A load."))
    registry.accept_bulk_load()
    registry.resolve_bulk_load()
    assert [finding.change for finding in registry.findings.drain()] == ["opened"]
