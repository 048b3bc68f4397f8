"""Seeded streams with clear changes in them. No two records share a time, so any partitioning keeps their order."""

import json
from random import Random

START = 1_767_225_600
STREAMS = ("documents", "predictions", "labels", "commands")


def generate_mixed_stream(seed, step_count, models=3, corpora=2):
    """(stream, record) in time order. Each model loses confidence for a while; each corpus's `Jaguar` changes."""
    random, records = Random(seed), []
    for step in range(step_count):
        timestamp, progress = START + step * 60, step / step_count
        for number in range(models):
            is_shifted = 0.4 + 0.02 * number < progress < 0.75
            margin = random.gauss(1 if is_shifted else 4, 1) * random.choice([-1, 1])
            identity = {"id": f"p{step}", "model": f"model-{number}"}
            records.append(("predictions", identity | {"timestamp": timestamp + number, "margin": round(margin, 3)}))
            if step % 5 == 0:
                is_correct = random.random() < (0.6 if is_shifted else 0.95)
                label = "positive" if (margin > 0) == is_correct else "negative"
                records.append(("labels", identity | {"timestamp": timestamp + 615 + number, "label": label}))
        for number in range(corpora):
            topic = random.choice(["cats", "cars", "food", "law"])
            tags = [f"{topic}-{index}" for index in random.sample(range(8), 3)]
            if topic == ("cars" if progress > 0.7 else "cats"):
                tags.append("Jaguar")
            document = {"id": f"d{step}", "timestamp": timestamp + 30 + number, "corpus": f"corpus-{number}"}
            records.append(("documents", document | {"concepts": tags}))
    return sorted(records, key=lambda pair: pair[1]["timestamp"])


def make_predictions(margins, model="m", first=0):
    return [
        {"id": str(index), "timestamp": START + index, "model": model, "margin": margin}
        for index, margin in enumerate(margins, first)
    ]


def generate_margins(seed, *segments):
    """Each segment is (length, mean)."""
    random = Random(seed)
    return [random.gauss(mean, 1) for length, mean in segments for _ in range(length)]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_input_files(directory, records):
    """Write (stream, record) pairs as files, and return the options that name them."""
    arguments = []
    for stream in STREAMS:
        if stream_records := [record for name, record in records if name == stream]:
            arguments += [f"--{stream}", str(write_lines(directory / f"{stream}.jsonl", stream_records))]
    return arguments
