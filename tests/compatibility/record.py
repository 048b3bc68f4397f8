"""Records what the installed release gives. Run it on the released commit, and never edit its output.

python -m tests.compatibility.record tests/compatibility/release_0_2_0
"""

import json
import lzma
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility import worker_phases
from tests.compatibility.kafka_archive import export_group, write_archive
from tests.compatibility.results import run_replay, write_recording
from tests.compatibility.scenarios import SCENARIOS, build_mixed_scenario
from tests.end_to_end.harness import Deployment
from tests.services.kafka import Kafka

ROOT = Path(__file__).parents[2]


def record_replays(output_directory):
    for name, build_scenario in SCENARIOS.items():
        with tempfile.TemporaryDirectory() as directory:
            write_recording(output_directory / f"replay_{name}.json.xz", run_replay(build_scenario(), Path(directory)))


def record_examples(output_directory):
    """Store the Python examples of each page of the manual, with what they print."""
    examples = {}
    for page in sorted((ROOT / "docs").rglob("*.md")):
        if code := "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)):
            with tempfile.TemporaryDirectory() as directory:
                output = subprocess.check_output([sys.executable, "-c", code], cwd=directory, text=True)
            examples[page.stem] = {"code": code.splitlines(), "output": output.splitlines()}
    (output_directory / "examples.json").write_text(json.dumps(examples, indent=2, ensure_ascii=False) + "\n")


def record_worker(output_directory):
    """Stop one worker cleanly, for checkpoints. Kill a second one, for shard logs that no checkpoint covers."""
    with Kafka() as kafka, tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        build_mixed_scenario().write_settings(directory)
        with Deployment(
            kafka.address, f"sqlite:///{directory / 'driftwire.db'}", directory, **worker_phases.SETTINGS
        ) as deployment:
            record_count = worker_phases.send_records(deployment, worker_phases.CHECKPOINTED)
            worker = deployment.start_worker(checkpoint_every="1h")
            worker.wait_until_processed(record_count)
            assert worker.stop() == 0
            record_count = worker_phases.send_records(deployment, worker_phases.LOGGED)
            worker = deployment.start_worker(checkpoint_every="1h", silence="0")
            worker.wait_until_processed(record_count)
            worker.wait_until(lambda: count_ticks(kafka.address))
            worker.kill()
        write_archive(
            output_directory / "worker_topics.msgpack.xz", export_group(kafka.address, worker_phases.TOPIC_PREFIX)
        )
        (output_directory / "worker_database.sqlite.xz").write_bytes(
            lzma.compress((directory / "driftwire.db").read_bytes())
        )


def count_ticks(broker):
    partitions = export_group(broker, worker_phases.TOPIC_PREFIX)
    return sum(
        b"\xa4Tick" in record.value for each in partitions if each.topic.endswith("-shards") for record in each.records
    )


if __name__ == "__main__":
    for record in (record_replays, record_examples, record_worker):
        record(Path(sys.argv[1]))
