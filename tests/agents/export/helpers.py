import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.streams import write_lines


def read_export(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in Path(name).read_text().splitlines()]
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_export(name, rows):
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith(".jsonl"):
        write_lines(Path(name), rows)
    else:
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
            writer.writeheader()
            writer.writerows(rows)


def replay_and_export(shell, records, arguments, stream="predictions", name="out.jsonl"):
    shell.write_rows("in.jsonl", records)
    shell.run(f"replay --{stream} in.jsonl --out results --overwrite")
    shell.run(f"export {arguments} --database results --out {name} --overwrite")
    return read_export(name)


def replay_labels(shell, name, model):
    """Return the replay's summary, and the model's explanation."""
    summary = shell.get_json(f"replay --predictions in.jsonl --labels {name} --out labelled --overwrite")
    return summary, json.loads(shell.run(["explain", "--database", "labelled", "--json", "--", model]))
