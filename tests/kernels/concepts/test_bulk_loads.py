import pytest

from driftwire.models.concepts.detectors.bulk_loads import STATE, get_evidence, update_state
from tests.kernels.concepts.builders import build_corpus, create_record

MANY_DOCUMENTS = 10**6


def find_load_documents(state, documents, intervals):
    history = build_corpus(documents).history
    return [
        document
        for document, interval in enumerate(intervals)
        if update_state(state, history, document, interval, MANY_DOCUMENTS + document)
    ]


def test_a_load_starts_at_the_sixth_rapid_near_duplicate():
    state = create_record(STATE, baseline_interval=1000)
    documents = [[0, 1 + index] for index in range(10)]  # all but the first repeat half of their concepts
    assert find_load_documents(state, documents, [49] * 10) == [6, 7, 8, 9]
    assert get_evidence(state) == 4


@pytest.mark.parametrize(
    ("documents", "interval", "duplicate_share"),
    [
        pytest.param([[0, 1]] * 12, 51, 0, id="less than 20 times the rate"),
        pytest.param([[0, 1 + index, 20 + index] for index in range(12)], 0, 0, id="a third repeated"),
        pytest.param([[index % 4] for index in range(12)], 0, 0, id="repeated after four documents"),
        pytest.param([[]] * 12, 0, 0, id="no concepts"),
        pytest.param([[0, 1]] * 12, 0, 0.25, id="near-duplicates are normal"),
    ],
)
def test_other_sequences_are_no_load(documents, interval, duplicate_share):
    state = create_record(STATE, baseline_interval=1000, baseline_duplicate_share=duplicate_share)
    assert find_load_documents(state, documents, [interval] * 12) == []


@pytest.mark.parametrize(("normal_count", "load_size"), [(19, 44), (20, 0)])
def test_a_long_load_ends_after_twenty_normal_documents(normal_count, load_size):
    state = create_record(STATE, baseline_interval=1000)
    find_load_documents(state, [[0]] * (50 + normal_count), [0] * 50 + [1000] * normal_count)
    assert get_evidence(state) == load_size


def test_the_baseline_interval_starts_as_the_plain_mean():
    state, history = create_record(STATE), build_corpus([[0], [1], [2]]).history
    for document, interval in enumerate([100, 200, 600]):
        update_state(state, history, document, interval, document + 1)
    assert state["baseline_interval"] == pytest.approx(300)


def test_documents_in_a_load_have_a_twentieth_of_the_weight():
    state = create_record(STATE, baseline_interval=1000)
    assert len(find_load_documents(state, [[0]] * 50, [0] * 50)) == 44
    assert state["baseline_interval"] == pytest.approx(1000 * (1 - 1 / 5000) ** 6 * (1 - 1 / 100_000) ** 44)
