from random import Random

import msgspec
import numpy as np
import pytest

from driftwire.agents.demo.texts import generate_text
from driftwire.models.inputs.explanation import InputExplanation
from driftwire.models.times import MINUTE, SECOND
from tests.models.inputs.streams import (
    GERMAN,
    NEW_TOPIC,
    START_TIME,
    TOPIC_COUNT,
    collect_findings,
    create_batch,
    create_monitor,
    draw_topics,
    generate_texts,
    get_topic_words,
    list_openings,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def read_explanation(finding):
    return msgspec.convert(finding.explanation, InputExplanation)


def test_an_unchanged_stream_gives_windows_and_no_incident(rng):
    monitor = create_monitor()
    results = monitor.observe(create_batch(generate_texts(rng, draw_topics(rng, 10_000))))
    assert not results.findings
    assert [(row.number, row.records, row.texts) for row in results.rows] == [(index, 250, 250) for index in range(40)]
    assert all(row.evidence < row.threshold and 40 < row.mean_length < 70 for row in results.rows)
    [status] = monitor.drain_statuses()
    assert (status.records, status.needed, status.dimensions) == (10_000, 0, None)


@pytest.mark.parametrize("seed", range(3))
def test_a_topic_s_first_alert_names_one_of_its_words(seed):
    """Five of its texts are enough to detect it, but a term is shown only once six hold it."""
    rng = np.random.default_rng(seed)
    texts = generate_texts(rng, draw_topics(rng, 2400, 2000, 2400, 0.05))
    [opening] = list_openings(collect_findings(create_batch(texts), false_alarm_every="35000"))
    assert any(f'"{word}"' in opening.summary for word in get_topic_words(NEW_TOPIC))


def test_a_small_topic_that_the_shift_detector_finds_is_not_called_a_change_of_domain():
    rng = np.random.default_rng(0)
    texts = generate_texts(rng, draw_topics(rng, 2200, 2000, 2200, 0.1))
    [opening] = list_openings(collect_findings(create_batch(texts), false_alarm_every="35000"))
    explanation = read_explanation(opening)
    assert (explanation.change, explanation.share) == ("new_topic", pytest.approx(0.1, abs=0.05))


def test_a_small_topic_opens_pages_and_resolves(rng):
    topics = draw_topics(rng, 7000, 2000, 5000, 0.05)
    findings = collect_findings(create_batch(generate_texts(rng, topics)))
    [opening] = list_openings(findings)
    page = next(finding for finding in findings if finding.severity == "warning")
    explanation = read_explanation(page)
    assert opening.severity == "info"
    assert 2000 < int(opening.trigger_id) < 2500 < int(page.trigger_id) < 3500
    assert abs(page.onset - START_TIME - 2000 * SECOND) < 150 * SECOND
    assert explanation.change == "new_topic"
    assert explanation.share == pytest.approx(0.05, abs=0.015)
    assert explanation.terms[0].term == get_topic_words(NEW_TOPIC)[0]
    assert explanation.terms[0].term in page.summary
    assert [(topics[int(each.id)], each.excerpt) for each in explanation.examples] == [(NEW_TOPIC, None)] * 5
    assert findings[-1].change == "resolved"
    assert 5000 < int(findings[-1].trigger_id) < 6000


def test_a_passing_story_does_not_page(rng):
    findings = collect_findings(create_batch(generate_texts(rng, draw_topics(rng, 4000, 2000, 2200, 0.2))))
    assert (findings[0].change, findings[-1].change) == ("opened", "resolved")
    assert {finding.severity for finding in findings} == {"info"}


def test_late_labels_show_harm_and_page_before_the_topic_has_lasted(rng):
    topics = draw_topics(rng, 2500, 2000, 2500, 0.15)
    margins, monitor = np.where(topics == NEW_TOPIC, -0.5, 3.0), create_monitor()
    predictions = create_batch(generate_texts(rng, topics), margin=margins)
    monitor.observe(predictions.slice(0, 2300))
    monitor.observe(create_batch(label=["1"] * 2300))
    [page, *_] = monitor.observe(predictions.slice(2300)).findings
    affected, rest = read_explanation(page).affected, read_explanation(page).rest
    assert page.severity == "critical"
    assert affected.accuracy < 0.1 < 0.95 < rest.accuracy
    assert affected.mean_margin < 0.8 < 2.8 < rest.mean_margin
    assert affected.classes["negative"] > 0.9 and rest.classes["positive"] > 0.95
    assert "its accuracy on those is" in page.summary


def test_a_vanished_topic_names_its_terms(rng):
    topics = draw_topics(rng, 6000, 0, 4000, 0.08)
    findings = collect_findings(create_batch(generate_texts(rng, topics)))
    [opening] = list_openings(findings)
    explanation = read_explanation(opening)
    assert explanation.change == "vanished_topic"
    assert explanation.terms[0].term == get_topic_words(NEW_TOPIC)[0]
    assert explanation.terms[0].after < 0.005 < 0.03 < explanation.terms[0].before
    assert findings[-1].severity == "warning"


def generate_chinese_texts(rng, topics):
    """Each word becomes two ideographs, and spaces are removed."""
    return [
        "".join(
            chr(0x4E00 + int.from_bytes(part.encode()) % 9973)
            for word in text.lower().split()
            for part in (word[:3], word)
        )
        for text in generate_texts(rng, topics)
    ]


@pytest.mark.parametrize(
    ("generate", "expected_change", "expected_details"),
    [
        (lambda rng, topics: generate_texts(rng, topics + TOPIC_COUNT), "domain", {}),
        (lambda rng, topics: generate_texts(rng, topics + TOPIC_COUNT, GERMAN), "language", {"language": "German"}),
        (generate_chinese_texts, "language", {"script": "Han"}),
    ],
)
def test_a_complete_change_and_its_return_are_one_incident(rng, generate, expected_change, expected_details):
    texts = generate_texts(rng, draw_topics(rng, 7000))
    texts[1500:4500] = generate(rng, draw_topics(rng, 3000))
    findings = collect_findings(create_batch(texts))
    [opening] = list_openings(findings)
    explanation = read_explanation(findings[-1])
    assert 1500 < int(opening.trigger_id) < 1530
    assert (explanation.change, explanation.details) == (expected_change, expected_details)
    assert explanation.share > 0.85
    assert {term.after > term.before for term in explanation.terms} == {True, False}
    assert (findings[-1].change, findings[-1].severity) == ("resolved", "warning")


def test_a_topic_is_found_in_a_script_without_spaces(rng):
    topics = draw_topics(rng, 3000, 2000, 3000, 0.05)
    texts = generate_chinese_texts(rng, topics)
    explanation = read_explanation(collect_findings(create_batch(texts))[-1])
    holders = [explanation.terms[0].term in text for text in texts]
    assert explanation.change == "new_topic"
    assert np.mean(topics[holders] == NEW_TOPIC) > 0.9


@pytest.mark.parametrize(
    ("damage", "share", "expected_change", "expected_details"),
    [
        (str.upper, 1, "upper_case", {}),
        (str.upper, 0.1, "upper_case", {}),
        (str.lower, 1, "lower_case", {}),
        (lambda text: text[:25], 1, "truncated", {"characters": 25}),
        (lambda text: text[:25], 0.3, "truncated", {"characters": 25}),
        (lambda text: " ".join(text.split()[:4]), 1, "truncated", {"words": 4}),
        (lambda text: "", 1, "empty", {}),
        (lambda text: "null", 0.2, "empty", {}),
        (lambda text: f'<div class="body"><p>{text}</p></div>', 1, "markup", {}),
        (lambda text: text.replace(" ", "&nbsp;"), 0.2, "markup", {}),
        (lambda text: f"{text} café".encode().decode("cp1252"), 1, "garbled", {}),
        (lambda text: text.replace(" ", "\ufffd", 1), 0.2, "garbled", {}),
    ],
)
def test_broken_input_is_named_pages_once_and_resolves(rng, damage, share, expected_change, expected_details):
    texts = generate_texts(rng, draw_topics(rng, 4000))
    texts[1000:2500] = [damage(text) if rng.random() < share else text for text in texts[1000:2500]]
    findings = collect_findings(create_batch(texts))
    [opening] = list_openings(findings)
    assert (opening.explanation["change"], findings[-1].explanation["details"]) == (expected_change, expected_details)
    assert findings[-1].explanation["share"] == pytest.approx(share, abs=0.08)
    assert findings[-1].change == "resolved" and findings[-1].severity != "info"


@pytest.mark.parametrize("share", [0.05, 0.3, 1])
def test_retries_and_near_identical_requests_are_not_a_topic(rng, share):
    texts = generate_texts(rng, draw_topics(rng, 5000))
    for index in 1500 + np.flatnonzero(rng.random(2000) < share):
        texts[index] = f"Please cancel order {index} before it ships to the warehouse {rng.choice(get_topic_words(0))}"
    assert not collect_findings(create_batch(texts))


def test_a_topic_is_found_beside_a_long_shared_template(rng):
    template = " ".join(word for topic in range(30, 35) for word in get_topic_words(topic))
    texts = [f"{template} {text}" for text in generate_texts(rng, draw_topics(rng, 4000, 3000, 4000, 0.1))]
    assert collect_findings(create_batch(texts))[-1].explanation["terms"][0]["term"] in get_topic_words(NEW_TOPIC)


@pytest.mark.parametrize(("share", "job_length"), [(1, 300), (0.1, 1200)])
def test_a_nightly_job_is_reported_once_and_again_off_schedule(rng, share, job_length):
    day_length, job_starts = 7200, [3000, 10_200, 17_400, 28_000]
    topics = draw_topics(rng, 30_000)
    for start in job_starts:
        topics[start : start + job_length] = draw_topics(rng, job_length, 0, job_length, share)
    findings = collect_findings(create_batch(generate_texts(rng, topics), time_step=24 * 60 * MINUTE // day_length))
    triggers = [int(opening.trigger_id) for opening in list_openings(findings)]
    assert np.searchsorted(job_starts, triggers).tolist() == [1, 4]


def test_a_chance_run_of_a_common_phrase_is_no_change():
    random = Random(0)
    texts = [generate_text(random, is_chat=False, is_positive=random.random() < 0.5) for _ in range(3000)]
    holders = [text for text in texts if "better than expected" in text]
    for start, offset in ((1000, 0), (1500, 10), (2000, 20)):
        texts[start : start + 5] = holders[offset : offset + 5]
    assert not collect_findings(create_batch(texts))


def test_a_change_of_long_texts_with_a_large_vocabulary_is_one_incident(rng):
    """Their rare terms share slots of the index with frequent ones."""
    words = rng.integers(ord("a"), ord("z") + 1, (100_000, 6), np.uint8).view("S6")[:, 0].astype(str)
    indices = (len(words) ** rng.random((2500, 100))).astype(int)
    indices[1000:] += 50_000 * (indices[1000:] % 8 == 0) * (indices[1000:] < 200)
    findings = collect_findings(create_batch([" ".join(row) for row in words[indices].tolist()]))
    assert [finding.change for finding in findings if finding.change != "updated"] == ["opened"]
    assert findings[-1].explanation["share"] > 0.9 > 0.1 > findings[-1].explanation["share_before"]
