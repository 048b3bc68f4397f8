"""Synthetic reviews, so that the examples run without a download."""

import random

OPINIONS = {
    "positive": ["wonderful", "excellent", "a delight", "superb", "really good", "better than I hoped"],
    "negative": ["awful", "terrible", "a mess", "poor", "really bad", "worse than I feared"],
}
SUBJECTS = {
    "films": ["plot", "acting", "ending", "soundtrack", "script", "lead actor", "opening scene", "camera work"],
    "kitchenware": ["handle", "lid", "blade", "motor", "non-stick coating", "timer", "glass jug", "power cord"],
}
OPENINGS = ["I thought the", "Honestly, the", "For me the", "We agreed that the", "All in all, the"]
MAX_SENTENCE_COUNT = 4


def generate_reviews(genre: str, count: int, seed: int) -> tuple[list[str], list[str]]:
    """Return texts and their labels. One sentence in five expresses the opposite label."""
    rng = random.Random(seed)

    def generate_sentence(label: str) -> str:
        polarity = label if rng.random() < 0.8 else next(other for other in OPINIONS if other != label)
        return f"{rng.choice(OPENINGS)} {rng.choice(SUBJECTS[genre])} was {rng.choice(OPINIONS[polarity])}."

    labels = rng.choices(list(OPINIONS), k=count)
    texts = [" ".join(generate_sentence(label) for _ in range(rng.randint(1, MAX_SENTENCE_COUNT))) for label in labels]
    return texts, labels
