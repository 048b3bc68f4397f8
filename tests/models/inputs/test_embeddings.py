import numpy as np
import pytest

from tests.models.inputs.streams import (
    NEW_TOPIC,
    collect_findings,
    create_batch,
    create_monitor,
    draw_topics,
    generate_embeddings,
    generate_texts,
    get_topic_words,
    list_openings,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dimension_count", [8, 384, 4096])
def test_a_new_cluster_is_found(rng, dimension_count):
    topics = draw_topics(rng, 3000, 1500, 3000, 0.05)
    findings = collect_findings(create_batch(embedding=generate_embeddings(rng, topics, dimension_count)))
    [opening] = list_openings(findings)
    explanation = findings[-1].explanation
    assert 1500 < int(opening.trigger_id) < 2200
    assert (explanation["change"], findings[-1].severity) == ("new_cluster", "warning")
    assert explanation["share"] == pytest.approx(0.05, abs=0.02)
    assert {topics[int(example["id"])] for example in explanation["examples"]} == {NEW_TOPIC}


def test_a_broad_shift_is_found(rng):
    embeddings = generate_embeddings(rng, draw_topics(rng, 2500), 128)
    embeddings[1500:] += 0.4 * rng.normal(size=128).astype(np.float32)
    findings = collect_findings(create_batch(embedding=embeddings))
    [opening] = list_openings(findings)
    assert 1500 < int(opening.trigger_id) < 1560
    assert (findings[-1].explanation["change"], findings[-1].severity) == ("embedding_shift", "warning")


@pytest.mark.parametrize("dimension_count", [128, 256])
def test_a_replaced_model_is_one_incident_followed_by_a_new_reference(rng, dimension_count):
    monitor = create_monitor()
    monitor.observe(create_batch(embedding=generate_embeddings(rng, draw_topics(rng, 1000), 128)))
    rotation = np.linalg.qr(rng.normal(size=(dimension_count, 128)))[0].T.astype(np.float32)
    embeddings = generate_embeddings(rng, draw_topics(rng, 3000, 2000, 3000, 0.1), 128) @ rotation
    opening, resolution, cluster, *_ = monitor.observe(create_batch(embedding=embeddings, start=1000)).findings
    assert (opening.explanation["change"], opening.severity) == ("embedding_model", "warning")
    assert opening.explanation["details"] == {"dimensions": dimension_count, "dimensions_before": 128}
    assert resolution.change == "resolved" and int(resolution.trigger_id) < 1500
    assert cluster.explanation["change"] == "new_cluster" and int(cluster.trigger_id) > 3000


def test_a_topic_in_both_fields_is_one_incident_with_terms(rng):
    topics = draw_topics(rng, 4000, 1500, 4000, 0.05)
    findings = collect_findings(create_batch(generate_texts(rng, topics), generate_embeddings(rng, topics, 64)))
    assert len(list_openings(findings)) == 1
    assert findings[-1].explanation["terms"][0]["term"] == get_topic_words(NEW_TOPIC)[0]


def test_retries_zeros_and_extreme_values_raise_nothing(rng):
    embeddings = generate_embeddings(rng, draw_topics(rng, 3000), 64)
    embeddings[1500::5] = rng.normal(size=64) + 0.02 * rng.normal(size=(300, 64))
    embeddings[[3, 700]], embeddings[800], embeddings[900] = 0, 3e38, 1e-44
    assert not collect_findings(create_batch(embedding=embeddings))
