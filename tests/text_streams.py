"""Seeded predictions with texts, in which a new topic can also lower the model's confidence."""

import string
from random import Random

from tests.streams import START

TOPIC_WORDS = ["parcel", "courier", "tracking", "delayed", "customs", "warehouse"]


def generate_text_predictions(seed, count, *, model="router", topic=range(0), low_confidence=range(0), share=0.5):
    """In `topic`, a range of indices, `share` of the texts are of the new topic. Each text has a unique word."""
    random, records = Random(seed), []
    vocabulary = ["".join(random.choices(string.ascii_lowercase, k=6)) for _ in range(200)]
    for index in range(count):
        words = random.choices(vocabulary, k=8)
        if index in topic and random.random() < share:
            words[:4] = random.sample(TOPIC_WORDS, 4)
        words.insert(random.randrange(8), "canary" + "".join(random.choices(string.ascii_lowercase, k=10)))
        margin = random.gauss(1 if index in low_confidence else 4, 1) * random.choice([-1, 1])
        identity = {"id": f"p{index}", "timestamp": START + 60 * index, "model": model}
        records.append(identity | {"margin": round(margin, 3), "text": " ".join(words)})
    return records
