"""An installed driftwire has every file that the checkout's has."""

import subprocess
import tomllib
from pathlib import Path, PurePath

ROOT = Path(__file__).parents[1]


def test_the_wheel_s_configuration_covers_every_file_of_the_packages(program):
    """Setuptools finds each directory under `package-dir` as a package, and takes its modules and `package-data`."""
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    command = [program("git"), "ls-files", "--", *config["package-dir"].values()]
    paths = list(map(PurePath, subprocess.check_output(command, cwd=ROOT, text=True).splitlines()))
    patterns = ["*.py", *config["package-data"]["*"]]
    assert paths and [path for path in paths if not any(map(path.match, patterns))] == []
    assert [path for path in paths if not all(map(str.isidentifier, path.parent.parts))] == []
