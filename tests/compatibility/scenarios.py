"""Seeded inputs that reach every kind of incident, limit and irregular record. Recordings depend on each value."""

import math
from dataclasses import dataclass, field
from functools import cache
from random import Random

from tests.streams import START, write_lines

STEP_COUNT = 12_000
STEP_SECONDS = 600
STEPS_PER_DAY = 144
TOPICS = ("nature", "retail", "sport", "music", "law", "food", "space", "health")

MIXED_SETTINGS = """
prediction_horizon = 1500
retire_after = "3d"
retire_concepts_after = "10d"
fixed_bin = "14d"
flexible_bin = 200
concept_scores = ["fixed-cosine", "flexible-cosine", "flexible-plain-cosine", "flexible-kl"]
ignore = ["internal-*"]

[models.ranked]
margin_detector = "rank-scan"
false_alarm_every = "35000"

[models.tiled]
margin_detector = "a-distance"
a_distance_n = 120
a_distance_tiles = 4
a_distance_tiling = "uniform"
stepd_significance = 0.0001
classes = ["ham", "spam"]
"""
LIMIT_SETTINGS = """
max_models = 3
max_versions = 2
prediction_horizon = 100
retire_after = "1d"
corpus_limit = 1
concept_limit = 60
neighbour_limit = 16
fold_case = false
"""


@dataclass
class Scenario:
    records: list  # (stream, record) pairs
    settings: str = ""  # the text of driftwire.toml
    reference: list = field(default_factory=list)  # predictions for the `reference` setting

    def write_settings(self, directory):
        reference_setting = 'reference = "reference.jsonl"\n' if self.reference else ""
        (directory / "driftwire.toml").write_text(reference_setting + self.settings)
        write_lines(directory / "reference.jsonl", self.reference)


@cache
def build_mixed_scenario():
    """No two records of a subject share a timestamp and none is late, so a worker must equal `replay`."""
    records = [*generate_commands(), *generate_documents("news", 1), *generate_documents("wire", 2)]
    for seed, generate in enumerate((generate_signed, generate_multiclass, generate_familiarity, generate_versions)):
        records += generate(Random(seed))
    records += generate_signed(Random(10), "ranked") + generate_signed(Random(11), "tiled", ("ham", "spam"))
    return Scenario(sorted(records, key=lambda pair: pair[1]["timestamp"]), MIXED_SETTINGS)


def build_default_scenario():
    records = generate_signed(Random(20)) + generate_familiarity(Random(21)) + generate_versions(Random(22))
    return Scenario(records + generate_documents("news", 23)[:7000])


def build_reference_scenario():
    """Live traffic starts just before the change, so only the reference file can reveal it."""
    records = generate_signed(Random(30)) + generate_familiarity(Random(31))
    reference = [record for stream, record in records if stream == "predictions" and get_step(record) < 900]
    return Scenario([pair for pair in records if 2950 <= get_step(pair[1]) < 7000], reference=reference)


def build_limit_scenario():
    random, records = Random(40), []
    for step in range(6000):
        model = f"model-{step // 1500 + random.randrange(3)}"
        names = {name: f"{name}-{random.randrange(count)}" for name, count in (("predicted", 120), ("segment", 40))}
        names |= {"genre": f"genre-{random.randrange(20)}", "version": str(step // 700 % 3)}
        records.append(make_prediction(step, model, margin=draw_normal(random, 3), **names))
        if step % 7 == 0:
            records.append(make_label(step - random.choice([1, 500]), step, model, random.choice(["predicted-1", 7])))
        if step % 500 == 0:
            records.append(make_prediction(step, model, margin="high"))
    return Scenario(
        records + generate_documents("news", 41)[:5000] + generate_documents("wire", 42)[:50], LIMIT_SETTINGS
    )


SCENARIOS = {
    "mixed": build_mixed_scenario,
    "default": build_default_scenario,
    "reference": build_reference_scenario,
    "limits": build_limit_scenario,
}


def generate_signed(random, model="signed", classes=("negative", "positive")):
    """Two confidence drops with accuracy drops. Labels are early, late, repeated, unscorable or unmatched."""
    records = []
    for step in range(STEP_COUNT):
        mean = 1.2 if 3000 <= step < 5000 else 2.6 if 7500 <= step < 9000 else 4
        margin = draw_normal(random, mean) * random.choice([-1, 1])
        label = classes[(margin > 0) == (random.random() < min(0.5 + abs(margin) / 9, 0.97))]
        records.append(make_prediction(step, model, margin=margin, **({"label": label} if step % 9 == 0 else {})))
        if step % 3 == 0:
            label = "unsure" if step % 300 == 3 else label
            records.append(make_label(step, step + random.choice([-4, 2, 2, 30, 30, 2000]), model, label))
        if step % 401 == 0:
            records.append(("predictions", records[-1][1] | {"timestamp": get_timestamp(step) + 500, "margin": 9}))
    return records


def generate_multiclass(random):
    """One segment degrades and changes genre; later a new class appears."""
    records = []
    for step in range(STEP_COUNT):
        segment = random.choice(["web", "mobile", "api"])
        is_degraded = segment == "mobile" and 3500 <= step < 6500
        logits = {name: draw_normal(random, 0) for name in ("billing", "shipping", "returns")}
        label = "fraud" if step >= 7800 and random.random() < 0.2 else random.choice(sorted(logits))
        logits[label] = round(logits.get(label, 0) + (0.5 if is_degraded else 4), 3)
        genre = "chat" if is_degraded else random.choice(["email", "form"])
        fields = {"logits": logits, "segment": segment, "genre": genre} | ({"label": label} if step % 4 == 0 else {})
        records.append(make_prediction(step, "multiclass", **fields))
    return records


def generate_familiarity(random):
    """A daily cycle, then unfamiliar input; at the end the producer stops sending the optional fields."""
    records = []
    for step in range(STEP_COUNT):
        cycle = 0.5 * math.sin(2 * math.pi * step / STEPS_PER_DAY)
        squared_norm = random.randint(20, 200)
        variance = round(squared_norm * random.uniform(0.01, 0.02) * (1.4 if 3000 <= step < 4600 else 1), 4)
        optional = {"variance": variance, "squared_norm": squared_norm} if step < 9500 else {}
        margin = draw_normal(random, 3 + cycle) * random.choice([-1, 1])
        records.append(make_prediction(step, "familiarity", margin=margin, **optional))
    return records


def generate_versions(random):
    """Version 2 starts as a canary with another class mix. Version 1 retires, and returns at the end."""
    records = []
    for step in range(STEP_COUNT):
        is_new = step < 10_500 and random.random() < (0 if step < 2500 else 0.5 if step < 5500 else 1)
        probability = round(random.betavariate(6, 2) if is_new else random.betavariate(0.5, 0.5), 4)
        scores = {"probabilities": [round(1 - probability, 4), probability], "version": "2" if is_new else "1"}
        records.append(make_prediction(step, "versioned", **scores))
        if step % 5 == 0:
            records.append(make_label(step, step + 3, "versioned", int(random.random() < probability)))
    return records


def generate_documents(corpus, seed):
    """`news` has a new context, a rename, a shared cause and a bulk load; `wire` has slower changes of sense."""
    random, records = Random(seed), []
    for step in range(STEP_COUNT):
        retail_share = float(3000 <= step < 6000) if corpus == "news" else (step - 1000) / 14_000
        if random.random() < 0.2:
            tags = ["Amazon", *draw_tags(random, "retail" if random.random() < retail_share else "nature")]
        elif corpus == "wire" and random.random() < 0.15:
            tags = ["Jaguar", *draw_tags(random, random.choice(["space", "law"]) if 3500 <= step < 7500 else "law")]
        else:
            tags = draw_tags(random, random.choice(TOPICS), 4)
        if corpus == "news":
            tags = ["Athletics" if tag == "sport 0" and step >= 4200 else tag for tag in tags]
            tags += ["Pandemic"] * (step >= 7400 and random.random() < 0.7)
        tags += [f"story {step // 40}"] * (step % 20 == 0) + ["internal-1", tags[0].upper()] * (step % 50 == 0)
        records.append(make_document(f"d{step}", get_timestamp(step), corpus, tags))
        if step % 997 == 0:
            records.append(make_document(f"d{step}", get_timestamp(step) + 1, corpus, tags[: 1 + step % 2 * 9]))
        if corpus == "news" and step == 2000:
            for index in range(200):
                records.append(
                    make_document(f"bulk{index}", get_timestamp(step) + 2 + index, corpus, ["Recipe", "food 1"])
                )
    return records


def generate_commands():
    commands = {
        2900: {"action": "mute", "model": "ranked", "duration": "3d"},
        3300: {"action": "ack", "model": "signed", "by": "on-call", "note": "investigating"},
        3400: {"action": "mute", "concept": "amazon", "duration": "30d"},
        4100: {"action": "unmute", "concept": "amazon"},
        4300: {"action": "accept", "model": "tiled"},
        8200: {"action": "accept", "corpus": "news", "concept": "Pandemic"},
        9000: {"action": "accept", "model": "multiclass"},
    }
    return [
        ("commands", {"id": f"c{step}", "timestamp": get_timestamp(step) + 550} | command)
        for step, command in commands.items()
    ]


def make_prediction(step, model, **fields):
    return "predictions", {"id": f"p{step}", "timestamp": get_timestamp(step), "model": model} | fields


def make_label(prediction_step, step, model, label):
    timestamp = get_timestamp(step) + 1 + prediction_step % 389
    return "labels", {"id": f"p{prediction_step}", "timestamp": timestamp, "model": model, "label": label}


def make_document(document_id, timestamp, corpus, tags):
    titles = {"title": f"Title {document_id}", "url": f"https://news.example/{document_id}"}
    return "documents", {"id": document_id, "timestamp": timestamp, "corpus": corpus, "concepts": tags} | titles


def draw_tags(random, topic, count=3):
    return list(dict.fromkeys(f"{topic} {rank}" for rank in random.choices(range(12), range(14, 2, -1), k=count)))


def draw_normal(random, mean):
    return round(random.gauss(mean, 1), 3)


def get_timestamp(step):
    return START + step * STEP_SECONDS


def get_step(record):
    return (record["timestamp"] - START) // STEP_SECONDS
