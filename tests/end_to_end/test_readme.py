"""The README's first example, by running its own commands: from a model's log to a notification and an estimate."""

import csv
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.end_to_end.harness import read_stored_rows
from tests.services.server import find_free_port

ROOT = Path(__file__).parents[2]
README_PORT = "8765"
REPLACED_STEPS = ("pip install", "make kafka", "python -m venv")
STAND_IN_MODULE = '''
"""A word-list classifier with the interface of the `transformers` pipeline."""
import math, zlib

WEIGHTS = dict.fromkeys(["wonderful", "excellent", "delight", "superb", "good", "better", "perfectly", "lovely"], 9)
WEIGHTS |= dict.fromkeys(["awful", "terrible", "mess", "poor", "bad", "worse", "broken", "not", "without"], -9)

def pipeline(task, model, top_k):
    def classify(text, truncation):
        logit = sum(WEIGHTS.get(word.strip(".,"), 0) for word in text.split()) + zlib.crc32(text.encode()) / 2**31 - 1
        score = 1 / (1 + math.exp(-logit))
        return [[{"label": "POSITIVE", "score": score}, {"label": "NEGATIVE", "score": 1 - score}]]
    return classify
'''


def read_command_blocks():
    """Return the lines of each shell block, without the steps that the fixtures replace."""
    section = (ROOT / "README.md").read_text().split("## Watch your model\n")[1].split("\n## ")[0]
    blocks = re.findall(r"^```sh\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    lines = [[line.partition(" #")[0].strip() for line in block.splitlines()] for block in blocks]
    return [[line for line in block if not line.startswith(REPLACED_STEPS)] for block in lines]


class Terminal:
    """Runs the README's commands in a deployment's directory. `python` is the interpreter that has the model."""

    def __init__(self, deployment, python, environment, cleanup):
        self.deployment, self.python, self.cleanup = deployment, python, cleanup
        self.environment, self.port = os.environ | environment, str(find_free_port())
        self.background_output = deployment.directory / "background.txt"
        (deployment.directory / "examples").symlink_to(ROOT / "examples")

    def run(self, line):
        line, deployment = line.replace(README_PORT, self.port), self.deployment
        if match := re.fullmatch(r"export DRIFTWIRE_(\w+)=(\S+)", line):
            deployment.settings[match[1].lower()] = match[2]
        elif line == "driftwire worker &":
            deployment.start_worker()
        elif line.startswith("driftwire "):
            return deployment.run_command(*shlex.split(line)[1:]).stdout
        else:
            command = re.sub(r"(model-env/bin/)?python ", f"{shlex.quote(self.python)} -B ", line)
            options = {"shell": True, "cwd": deployment.directory, "env": self.environment}
            if command.endswith("&"):
                process = subprocess.Popen(f"exec {command[:-1]} > {self.background_output.name}", **options)
                self.cleanup.callback(process.wait)
                self.cleanup.callback(process.kill)
            else:
                subprocess.run(command, check=True, **options)
        return ""


def follow_readme(deployment, python, environment):
    start_commands, traffic_commands, [*label_commands, explain_command] = read_command_blocks()
    with ExitStack() as cleanup:
        terminal = Terminal(deployment, python, environment, cleanup)
        for line in start_commands + traffic_commands:
            terminal.run(line)
        [worker] = deployment.workers
        worker.wait_until(lambda: "incident on sentiment" in terminal.background_output.read_text())
        worker.wait_until_processed(700)
        worker.wait_until(lambda: read_stored_rows(deployment.database)["models"])  # written every few seconds
        assert "estimated accuracy" not in terminal.run(explain_command)

        for line in label_commands:
            terminal.run(line)
        worker.wait_until(lambda: "from 100 labels" in terminal.run(explain_command))
        worker.wait_until(lambda: "of 100 most affected records" in terminal.run(explain_command))
        explanation = terminal.run(explain_command)
        print(terminal.background_output.read_text(), explanation)

    with (deployment.directory / "to-label.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert all("shipped" in row["text"] for row in rows[:100])
    sample_accuracy = sum(row["model_output"].lower() == row["label"] for row in rows[100:]) / 100
    estimate = int(re.search(r"latest predictions is (\d+)%", explanation)[1]) / 100
    assert estimate == pytest.approx(sample_accuracy, abs=0.05)
    assert estimate < 0.85


def test_the_readme_s_path_works_with_a_stand_in_model(deployment, tmp_path):
    (tmp_path / "transformers.py").write_text(STAND_IN_MODULE)
    follow_readme(deployment, sys.executable, {"PYTHONPATH": str(tmp_path)})


@pytest.mark.real_model
@pytest.mark.timeout(900)  # it may download the model, and then needs about a minute of CPU
def test_the_readme_s_path_works_with_the_real_model(deployment, program):
    """`make examples` installs the example's environment and runs this."""
    follow_readme(deployment, program(str(ROOT / ".cache/examples/bin/python")), {})
