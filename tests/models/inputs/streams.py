"""Generated texts and embeddings, and helpers that pass them to the monitor."""

from itertools import product

import numpy as np
import pyarrow as pa

from driftwire.models.inputs.monitor import InputMonitor
from driftwire.models.inputs.options import InputOptions
from driftwire.models.times import SECOND

START_TIME = 1_767_225_600 * SECOND
TOPIC_COUNT = 20  # of the usual traffic; higher numbers are new topics
NEW_TOPIC = TOPIC_COUNT
ENGLISH = ["the", "of", "and", "to", "is", "for", "with", "my", "how", "not"]
GERMAN = ["der", "die", "das", "und", "ist", "nicht", "ich", "ein", "mit", "für"]

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = np.random.default_rng(0).permutation(["".join(word) for word in product(_SYLLABLES, _SYLLABLES, "nrs")])
_TOPIC_WORD_COUNT = 12
_TOPIC_WEIGHTS = 1 / np.arange(1, _TOPIC_WORD_COUNT + 1)


def get_topic_words(topic):
    return _WORDS[topic * _TOPIC_WORD_COUNT :][:_TOPIC_WORD_COUNT].tolist()


def draw_topics(rng, count, start=0, end=0, share=0.0):
    """`NEW_TOPIC` takes `share` of the records from `start` up to `end`."""
    is_new = (np.arange(count) >= start) & (np.arange(count) < end) & (rng.random(count) < share)
    return np.where(is_new, NEW_TOPIC, rng.integers(TOPIC_COUNT, size=count))


def generate_texts(rng, topics, function_words=ENGLISH):
    """Each text has function words, words of its topic and rare words."""
    count = len(topics)
    ranks = rng.choice(_TOPIC_WORD_COUNT, (count, 5), p=_TOPIC_WEIGHTS / _TOPIC_WEIGHTS.sum())
    topic_words = _WORDS[np.asarray(topics)[:, None] * _TOPIC_WORD_COUNT + ranks]
    rare_words = _WORDS[1000 + (4000 * rng.random((count, 5)) ** 2).astype(int)]
    words = rng.permuted(np.hstack([rng.choice(function_words, (count, 4)), topic_words, rare_words]), axis=1)
    lengths = rng.integers(7, 15, count)
    return [" ".join(row[:length]).capitalize() for row, length in zip(words.tolist(), lengths, strict=True)]


def generate_embeddings(rng, topics, dimension_count):
    centres = np.random.default_rng(1).normal(size=(2 * TOPIC_COUNT + 1, dimension_count))
    noise = rng.standard_normal((len(topics), dimension_count), np.float32) * (0.3 if dimension_count < 32 else 1)
    return (centres[topics] + 0.5 * centres[-1] + noise).astype(np.float32)


def create_batch(text=None, embedding=None, start=0, time_step=SECOND, model="m", **columns):
    """Ids are the records' numbers, from `start`."""
    count = len(next(values for values in (text, embedding, *columns.values()) if values is not None))
    numbers = np.arange(start, start + count)
    if isinstance(embedding, np.ndarray):
        embedding = pa.FixedSizeListArray.from_arrays(embedding.ravel(), embedding.shape[1])
    inputs = {name: values for name, values in (("text", text), ("embedding", embedding)) if values is not None}
    models = pa.repeat(model, count) if isinstance(model, str) else model
    keys = {"time": START_TIME + numbers * time_step, "id": pa.array(numbers).cast(pa.string()), "model": models}
    return pa.record_batch(keys | inputs | columns)


def create_monitor(reference=None, **options):
    return InputMonitor(InputOptions(**options), reference=reference)


def collect_findings(batch, **options):
    return create_monitor(**options).observe(batch).findings


def list_openings(findings):
    return [finding for finding in findings if finding.change == "opened"]
