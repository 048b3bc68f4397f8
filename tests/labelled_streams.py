"""Seeded predictions whose true labels are known."""

import math
import string
from random import Random

from tests.streams import START
from tests.text_streams import TOPIC_WORDS

CLASSES = ("ham", "spam")
_VOCABULARY = ["".join(Random(index).choices(string.ascii_lowercase, k=6)) for index in range(200)]


def generate_truthful_predictions(seed, count, *, change=range(0), share=0.3, has_new_topic=True, affected_margin=3.0):
    """Return the records, their true labels by id, and the ids of the affected ones.

    The model is calibrated, except that it is right on only half of a new topic. In `change`, a range of indices,
    `share` of the records are affected: they have `affected_margin` as their mean margin, and perhaps the new topic.
    """
    random, records, labels, affected_ids = Random(seed), [], {}, set()
    for index in range(count):
        record_id, is_affected = f"p{index}", index in change and random.random() < share
        words = random.choices(_VOCABULARY, k=8)
        margin = abs(random.gauss(affected_margin, affected_margin / 3) if is_affected else random.gauss(3, 1))
        probability = accuracy = 1 / (1 + math.exp(-margin))
        if is_affected:
            affected_ids.add(record_id)
            if has_new_topic:
                words[:4], accuracy = random.sample(TOPIC_WORDS, 4), 0.5
        predicted, other = random.sample(CLASSES, 2)
        labels[record_id] = predicted if random.random() < accuracy else other
        record = {"id": record_id, "timestamp": START + 60 * index, "model": "router", "text": " ".join(words)}
        records.append(record | {"probabilities": {predicted: probability, other: 1 - probability}})
    return records, labels, affected_ids


def get_predicted_class(record):
    return max(record["probabilities"], key=record["probabilities"].get)


def compute_accuracy(records, labels):
    return sum(get_predicted_class(record) == labels[record["id"]] for record in records) / len(records)


def generate_evaluation(
    row_seed, model_seed, count, *, noise=0.0, scale=1.0, bias=0.0, has_labels=True, topic_share=None, model="current"
):
    """Return one model's predictions for an evaluation set, without timestamps and sorted by their true class.

    Calls with one `row_seed` predict the same rows. With the defaults a model is right on about 90% of them, and
    disagrees with another on 6%. `noise` makes it less accurate at the same confidence, `scale` multiplies its
    logits and `bias` is added to them. With `topic_share`, the rows have texts, and that share has a new topic.
    """
    row_random, model_random, records = Random(row_seed), Random(f"model {model_seed}"), []
    for index in range(count):
        is_spam = index >= count / 2
        logit = row_random.gauss(3 if is_spam else -3, 2.25) + model_random.gauss(0, 0.65)
        logit = (logit + model_random.gauss(0, noise)) / math.sqrt(1 + noise**2 / 14.5)  # keeps the mean square
        probability = 1 / (1 + math.exp(-scale * logit - bias))
        record = {"id": index, "model": model, "probabilities": {"ham": 1 - probability, "spam": probability}}
        words = row_random.choices(_VOCABULARY, k=8)
        if topic_share is not None:
            if model_random.random() < topic_share:
                words[:4] = model_random.sample(TOPIC_WORDS, 4)
            record["text"] = " ".join(words)
        records.append(record | ({"label": CLASSES[is_spam]} if has_labels else {}))
    return records
