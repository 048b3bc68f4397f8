"""Workers may share a group exactly when their settings give the same results."""

import pytest

from driftwire.agents.settings import load_settings
from driftwire.agents.worker.group_protocol import build_protocol_name, list_differences


def compare_settings(first, second):
    names = [build_protocol_name(load_settings({}, keywords)) for keywords in (first, second)]
    differences = list_differences(*names)
    assert bool(differences) == (names[0] != names[1])
    return differences


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("false_alarm_every", "35000"),
        ("lateness", "0"),
        ("silence", "1h"),
        ("retention", "7d"),
        ("grafana_url", "http://grafana.example"),
        ("predictions_topic", "scores"),
        ("fields", {"model": "name"}),
        ("ignore", ["a*"]),
        ("max_versions", 3),
    ],
)
def test_a_setting_that_affects_results_is_a_difference(name, value):
    assert compare_settings({}, {name: value}) == [f"DRIFTWIRE_{name.upper()}"]


def test_local_settings_and_spellings_are_no_difference():
    local_settings = {"metrics": ":0", "log_level": "debug", "database": "sqlite:///a.db", "sasl_password": "new"}
    assert compare_settings({}, local_settings | {"silence": "900s", "models": {"m": {"max_versions": 64}}}) == []
    assert compare_settings({"fields": {"id": "a", "model": "b"}}, {"fields": {"model": "b", "id": "a"}}) == []


def test_an_override_back_to_the_default_is_a_difference():
    settings = {"false_alarm_every": "30d"}
    assert compare_settings(settings, settings | {"models": {"m": {"false_alarm_every": "1y"}}}) == ["[models]"]


@pytest.mark.parametrize("name", ["mapping", "reference"])
def test_a_file_counts_by_its_contents(tmp_path, name):
    for file_name, text in {"first": "a,b", "copy": "a,b", "edited": "a,c"}.items():
        (tmp_path / file_name).write_text(text)
    assert compare_settings({name: tmp_path / "first"}, {name: tmp_path / "copy"}) == []
    assert compare_settings({name: tmp_path / "first"}, {name: tmp_path / "edited"}) == [f"DRIFTWIRE_{name.upper()}"]


def test_an_earlier_release_differs_but_another_program_is_left_to_the_broker():
    own_name = build_protocol_name(load_settings({}))
    assert list_differences("faust", own_name) == ["version"]
    assert list_differences("range", own_name) == []
