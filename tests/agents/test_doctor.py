"""`doctor` names lost data, even without a broker."""

import json

from driftwire.agents.store.database import open_database
from driftwire.models.incidents.rows import INCIDENTS
from tests.agents.command_line import run_command
from tests.agents.report.factories import get_day, insert_rows, make_incident
from tests.services.server import HOST, find_free_port


def test_every_open_feed_incident_is_named_and_all_but_silence_are_problems(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path / 'driftwire.db'}"
    problems = ("rejections", "suspended", "a-new-cause", "silence")
    incidents = [make_incident("feed", problem, explanation={"problem": problem}) for problem in problems]
    incidents.append(make_incident("feed", "resolved", explanation={"problem": "rejections"}, resolved=get_day(7)))
    incidents.append(make_incident("margin", "drift"))
    insert_rows(open_database(url), INCIDENTS, incidents)
    monkeypatch.setenv("DRIFTWIRE_DATABASE", url)
    monkeypatch.setenv("DRIFTWIRE_BROKER", f"{HOST}:{find_free_port()}")

    checks = json.loads(run_command("doctor", "--json").out)

    assert {check["detail"]: check["status"] for check in checks if check["name"] == "feed"} == {
        f"{problem} moved. The incident is feed-{problem}.": "note" if problem == "silence" else "problem"
        for problem in problems
    }
