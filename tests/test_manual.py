"""The manual's examples run, its links resolve, and it names every setting, command and metric."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from driftwire.agents.cli.main import app
from driftwire.agents.settings import get_setting_names, load_settings
from tests.end_to_end.harness import DRIFTWIRE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def find_code_blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def parametrize_pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if find_code_blocks(page, language)], ids=lambda p: p.name
    )


@parametrize_pages_with("python")
def test_python_examples_run(page, tmp_path):
    if page.name == "README.md":  # end_to_end/test_readme.py runs this file
        [block] = find_code_blocks(page, "python")
        assert (ROOT / "examples/hugging_face_sentiment.py").read_text().endswith(block)
        return
    subprocess.run([sys.executable, "-c", "\n".join(find_code_blocks(page, "python"))], cwd=tmp_path, check=True)


@parametrize_pages_with("toml")
def test_settings_examples_load(page, tmp_path):
    for block in find_code_blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(block)
        load_settings({"DRIFTWIRE_CONFIG": str(tmp_path / "example.toml")})


@parametrize_pages_with("sh|console")
def test_shell_examples_use_real_commands_and_options(page):
    text = "\n".join(find_code_blocks(page, "sh|console")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|[ /])driftwire ([a-z][^|&;>#\n]*)", text, re.MULTILINE):
        words, command = shlex.split(line), typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= options | {"--help"}, line


def test_the_readme_s_records_are_accepted(tmp_path):
    prediction, document = find_code_blocks(ROOT / "README.md", "json")[0].splitlines()
    (tmp_path / "p.jsonl").write_text(prediction)
    (tmp_path / "d.jsonl").write_text(document)
    command = [DRIFTWIRE, "replay", "--predictions", "p.jsonl", "--documents", "d.jsonl", "--out", "results", "--json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["records"] == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_command_and_metric_is_described():
    settings = set(get_setting_names())
    assert {
        name for name in settings if f"DRIFTWIRE_{name.upper()}" not in MANUAL and f"`{name}`" not in MANUAL
    } == set()
    assert {
        name for name in typer.main.get_command(app).commands if not re.search(rf"`(driftwire )?{name}", MANUAL)
    } == set()
    metrics = re.findall(r'"(driftwire_\w+)"', (ROOT / "agents/worker/metrics.py").read_text())
    assert {name for name in metrics if name not in (ROOT / "docs/reference.md").read_text()} == set()


def test_help_loads_nothing_heavy():
    code = "import sys, driftwire.agents.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split())
    assert loaded.isdisjoint({"faust", "matplotlib", "numba", "numpy", "pyarrow", "scipy", "sklearn", "sqlalchemy"})
