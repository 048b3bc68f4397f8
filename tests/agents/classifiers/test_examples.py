import runpy
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_scikit_learn_example_raises_one_incident_soon_after_its_change(shell, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "scikit_learn_pipeline.py"))
    del sys.modules["reviews"]
    Path("p.jsonl").write_text(capsys.readouterr().out)
    [incident] = shell.replay_incidents("p.jsonl")
    assert 500 <= int(incident["trigger_id"]) < 600
