"""A checkout works on any machine: its line endings, and the Java that `.ci/run` installs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.services.kafka import MIN_JAVA_VERSION

ROOT = Path(__file__).parents[1]


def test_scripts_keep_their_line_feeds_under_autocrlf(program, tmp_path):
    git = [program("git"), "-C", tmp_path, "-c", "core.autocrlf=true"]
    for path in (".gitattributes", "deploy/postgres/passwords.sh"):
        shutil.copy(ROOT / path, tmp_path)
    for arguments in (["init"], ["add", "."], ["checkout-index", "--all", "--prefix=checkout/"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    assert b"\r" not in (tmp_path / "checkout" / "passwords.sh").read_bytes()


@pytest.mark.parametrize("installer", ["apt-get", "micromamba", None])
def test_ci_installs_a_java_that_the_tests_accept_or_stops(program, tmp_path, installer):
    """The script finds stubs of the installers and of `make`, on a machine that has Java 17."""
    install_java = f'case "$*" in *openjdk?{MIN_JAVA_VERSION}*) echo {MIN_JAVA_VERSION} > java_version;; esac'
    stubs = {
        "javac": 'read -r version < java_version; echo "javac $version.0.1"',
        "make": 'echo "make $* with $(javac)"',
        "apt-cache": "true" if installer == "apt-get" else "false",
        "apt-get": "true",
        "sudo": '"$@"',
    } | ({installer: install_java} if installer else {})
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    for name, body in stubs.items():
        (bin_directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (bin_directory / name).chmod(0o755)
    for name in ("bash", "dirname", "env"):
        (bin_directory / name).symlink_to(program(name))
    (tmp_path / "java_version").write_text("17\n")
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")

    result = subprocess.run([tmp_path / ".ci" / "run"], env={"PATH": bin_directory}, capture_output=True, text=True)

    if installer:
        assert f" test with javac {MIN_JAVA_VERSION}.0.1" in result.stdout, result.stderr
    else:
        assert (result.returncode, result.stdout) == (1, "")
        assert f"need JDK {MIN_JAVA_VERSION}" in result.stderr
