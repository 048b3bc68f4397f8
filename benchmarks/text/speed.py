"""CPU time of `replay` for each record, as a multiple of `msgspec.json.decode` of its line, and the size of the state.

Each program's time on a file of 1,000 records is subtracted as start-up cost.
"""

import argparse
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.speed.processes import DRIFTWIRE_EXECUTABLE, build_baseline_command, measure_command
from benchmarks.tables import print_table
from driftwire.agents.files.rows import read_rows
from driftwire.models.runtime.state import pack_state
from tests.models.inputs.streams import create_batch, create_monitor, draw_topics, generate_embeddings, generate_texts

STARTUP_RECORDS = 1000
DIMENSION_COUNT = 384
BATCH_LENGTH = 50_000


def measure_ratio(name: str, field: str, values: list) -> list[str]:
    records = [
        {"id": index, "timestamp": 1_767_225_600 + index, "model": "m", field: each}
        for index, each in enumerate(values)
    ]
    commands = [build_baseline_command("read_lines"), [DRIFTWIRE_EXECUTABLE, "replay", "--out", "out", "--predictions"]]
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, "startup.jsonl"), Path(directory, "full.jsonl")]
        for path, part in zip(paths, (records[:STARTUP_RECORDS], records), strict=True):
            path.write_bytes(msgspec.json.Encoder().encode_lines(part))
        measure_command([*commands[1], paths[0]], STARTUP_RECORDS)  # fills Numba's cache
        seconds = [[measure_command([*command, path], 1).cpu_seconds for path in paths] for command in commands]
    decode, replay = np.diff(seconds)[:, 0] / (len(records) - STARTUP_RECORDS) * 1e6
    return [name, f"{decode:.2f} µs", f"{replay:.1f} µs", f"{replay / decode:.1f}"]


def measure_state(record_count: int, rng: np.random.Generator) -> list[list[str]]:
    """Every text has a word of its own, so the vocabulary never stops growing. Every tenth batch has embeddings."""
    topics, monitor, rows = draw_topics(rng, BATCH_LENGTH), create_monitor(), [["Records", "State"]]
    texts, embeddings = generate_texts(rng, topics), generate_embeddings(rng, topics, 32)
    for start in range(0, record_count, BATCH_LENGTH):
        words = rng.integers(ord("a"), ord("z") + 1, (BATCH_LENGTH, 8), np.uint8).view("S8")[:, 0].astype(str)
        unique_texts = [f"{text} {word}" for text, word in zip(texts, words.tolist(), strict=True)]
        monitor.observe(create_batch(unique_texts, None if start % (10 * BATCH_LENGTH) else embeddings, start))
        if not start or (start + BATCH_LENGTH) % max(record_count // 4, BATCH_LENGTH) == 0:
            rows.append([f"{start + BATCH_LENGTH:,}", f"{len(pack_state(monitor.snapshot())) / 1e6:.2f} MB"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="JSON Lines files of `text` records, used in their order")
    parser.add_argument(
        "--records", type=int, default=1_000_000, help="generated texts; a twentieth as many embeddings"
    )
    parser.add_argument("--state-records", type=int, default=10_000_000)
    args = parser.parse_args()
    rng, rows = np.random.default_rng(0), [["Input", "Decoding", "`replay`", "Ratio"]]
    if args.records:
        rows.append(measure_ratio("generated texts", "text", generate_texts(rng, draw_topics(rng, args.records))))
        embeddings = generate_embeddings(rng, draw_topics(rng, args.records // 20), DIMENSION_COUNT)
        rows.append(measure_ratio("generated embeddings", "embedding", (embeddings / 30).tolist()))
    rows += [measure_ratio(path.name, "text", [row["text"] for _, row in read_rows(path)]) for path in args.files]
    print_table(rows)
    print_table(measure_state(args.state_records, rng))


if __name__ == "__main__":
    main()
