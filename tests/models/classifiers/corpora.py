"""Small synthetic corpora."""

import random

TOWNS = ["Oslo", "Lima", "Perth", "Cairo", "Quito", "Dakar"]
WORDS = ["the", "a", "road", "river", "market", "old", "busy", "quiet", "near", "was", "is", "very", "boat", "and"]


def generate_reviews(topic, count, seed=0, labels=("bad", "good")):
    """Most words that predict a label are specific to `topic`. A few are shared by all topics."""
    rng = random.Random(f"{topic}{seed}")

    def draw_word(label):
        uniform = rng.random()
        if uniform < 0.3:
            return f"{topic}{label}{rng.randrange(15)}"
        if uniform < 0.36:
            return f"{label}{rng.randrange(5)}"
        return f"{topic}{int(rng.paretovariate(0.6))}"

    return [
        {"text": " ".join(draw_word(label) for _ in range(rng.randint(8, 16))), "label": label}
        for label in rng.choices(labels, k=count)
    ]


def generate_sentences(count, seed=0):
    """Person names are random strings, so a tagger can find them only by capitalisation and context."""
    rng = random.Random(seed)

    def draw_name():
        return "".join(rng.choice("bdklmrst") + rng.choice("aeiou") for _ in range(3)).capitalize()

    def draw_phrase():
        uniform = rng.random()
        if uniform < 0.1:
            return [(draw_name(), "B-PER"), (draw_name(), "I-PER")][: rng.randint(1, 2)]
        if uniform < 0.16:
            return [(rng.choice(TOWNS), "B-LOC")]
        return [(draw_name().lower() + "ing" if uniform < 0.3 else rng.choice(WORDS), "O")]

    def draw_sentence():
        middle = [pair for _ in range(rng.randint(4, 8)) for pair in [*draw_phrase(), (rng.choice(WORDS), "O")]]
        tokens, tags = zip((rng.choice(WORDS).capitalize(), "O"), *middle, (".", "O"), strict=True)
        return {"tokens": list(tokens), "tags": list(tags)}

    return [draw_sentence() for _ in range(count)]


def to_upper_case(rows):
    return [row | {"tokens": [token.upper() for token in row["tokens"]]} for row in rows]


def get_column(rows, name):
    return [row[name] for row in rows]
