"""The Python examples of each released manual run as written, and print what they printed then."""

import json
import re
import subprocess
import sys

import pytest

from tests.compatibility.results import RELEASES

EXAMPLES = {
    f"{release.name}-{page}": example
    for release in RELEASES
    for page, example in json.loads((release / "examples.json").read_text()).items()
}


def remove_evidence(line):
    """Keep a concept's change and its date. Since 0.1.0 the rest says whether it lasted, and has recounted shares."""
    return re.sub(r"(^“.* since [0-9-]+).*", r"\1", line)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_released_example_prints_the_same(name, tmp_path):
    output = subprocess.check_output([sys.executable, "-c", "\n".join(EXAMPLES[name]["code"])], cwd=tmp_path, text=True)
    assert list(map(remove_evidence, output.splitlines())) == list(map(remove_evidence, EXAMPLES[name]["output"]))
