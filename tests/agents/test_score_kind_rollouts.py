"""Rollouts of multi-label and class-only models, through `driftwire.replay`."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

import driftwire

RECORD_COUNT = 6000
IS_NEW = np.arange(RECORD_COUNT) >= 3000


def list_summaries(**columns):
    indices = np.arange(RECORD_COUNT)
    keys = {"id": indices, "timestamp": 1_750_000_000 + 60 * indices, "version": np.where(IS_NEW, "2", "1")}
    incidents = driftwire.replay(predictions=pa.table(keys | columns | {"model": ["m"] * RECORD_COUNT})).incidents
    return [incident["summary"] for incident in incidents.to_pylist()]


def build_scores(rng, is_toxic):
    logits = np.where(is_toxic[:, None], [5, 4], [-4, -5]) + rng.normal(0, 0.5, (RECORD_COUNT, 2))
    return [{"toxic": toxic, "insult": insult} for toxic, insult in expit(logits).tolist()]


@pytest.mark.parametrize("toxic_share", [0.02, 0.3])
def test_an_equal_multi_label_version_is_quiet(toxic_share):
    rng = np.random.default_rng(0)
    is_toxic = rng.random(RECORD_COUNT) < toxic_share
    labels = [["toxic", "insult"] if value else [] for value in is_toxic]
    assert list_summaries(probabilities=build_scores(rng, is_toxic), label=labels) == []


def test_a_multi_label_version_that_fires_more_often_pages():
    rng = np.random.default_rng(1)
    [summary] = list_summaries(probabilities=build_scores(rng, rng.random(RECORD_COUNT) < np.where(IS_NEW, 0.7, 0.2)))
    assert "differs from version 1" in summary


@pytest.mark.parametrize(("new_share", "incident_count"), [(0.1, 0), (0.5, 1)])
def test_class_only_versions_are_compared_on_their_class_shares(new_share, incident_count):
    is_other = np.random.default_rng(2).random(RECORD_COUNT) < np.where(IS_NEW, new_share, 0.1)
    assert len(list_summaries(predicted=np.where(is_other, "other", "billing"))) == incident_count
