"""`driftwire.replay` gives the command's results, for every kind of input."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from playwright.sync_api import expect, sync_playwright

import driftwire
from tests.agents.command_line import replay_records
from tests.compatibility.results import read_json_lines, read_tables
from tests.streams import START, generate_margins, generate_mixed_stream, make_predictions, write_lines

RECORDS = generate_mixed_stream(0, 3000)
DRIFTING = make_predictions(generate_margins(0, (600, 4), (200, 1)))


def to_pandas_with_native_types(records):
    frame = pd.DataFrame(records)
    frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    return frame.astype({name: "category" for name in ("model", "corpus") if name in frame}).set_index("timestamp")


CONVERTERS = {
    "dictionaries": list,
    "generator": iter,
    "arrow": pa.Table.from_pylist,
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "pandas-native-types": to_pandas_with_native_types,
    "pandas-records": lambda records: to_pandas_with_native_types(records).reset_index().to_dict("records"),
    "pandas-objects": lambda records: to_pandas_with_native_types(records).assign(unknown=object()),
}


@pytest.fixture(scope="module")
def command_results(tmp_path_factory):
    return replay_records(tmp_path_factory.mktemp("command"), RECORDS)


@pytest.mark.parametrize("input_type", CONVERTERS)
def test_shuffled_input_gives_the_command_s_results(input_type, command_results, tmp_path):
    shuffled = Random(1).sample(RECORDS, len(RECORDS))
    inputs = {
        stream: CONVERTERS[input_type]([record for name, record in shuffled if name == stream])
        for stream in ("documents", "predictions", "labels")
    }
    result = driftwire.replay(**inputs)
    result.save(tmp_path)
    assert (result.record_count, len(result.rejected)) == (len(RECORDS), 0)
    assert set(result.incidents["kind"].to_pylist()) == {"margin", "accuracy", "concept"}
    assert result.alerts == read_json_lines(command_results / "alerts.jsonl")
    assert read_tables(tmp_path / "driftwire.db") == read_tables(command_results / "driftwire.db")
    for name in ("alerts.jsonl", "rejected.jsonl", "report.html"):
        assert (tmp_path / name).read_text() == (command_results / name).read_text()


def test_an_incident_has_the_alert_s_fields(tmp_path):
    result = driftwire.replay(predictions=str(write_lines(tmp_path / "p.jsonl", DRIFTING)))
    [incident], first, last = result.incidents.to_pylist(), result.alerts[0], result.alerts[-1]
    expected = last["data"] | {
        "trigger_id": first["data"]["trigger_id"],
        "onset": datetime.fromisoformat(last["data"]["onset"]),
        "opened": datetime.fromisoformat(first["time"]),
        "resolved": None,
    }
    assert incident | {"explanation": json.loads(incident["explanation"])} == expected
    assert abs(incident["onset"] - datetime.fromtimestamp(START + 600, UTC)) < timedelta(seconds=5)
    assert len(result.incidents.to_pandas()) == len(pl.DataFrame(result.incidents)) == 1


@pytest.mark.parametrize("input_type", ["dictionaries", "arrow", "polars", "pandas"])
def test_a_nan_margin_is_rejected_with_its_row(input_type):
    records = [record | {"margin": np.nan} if index % 40 == 7 else record for index, record in enumerate(DRIFTING)]
    result = driftwire.replay(predictions=CONVERTERS[input_type](records))
    assert result.rejected["origin"].to_pylist() == [f"predictions[{index}]" for index in range(7, 800, 40)]
    assert all("margin" in reason for reason in result.rejected["reason"].to_pylist())
    assert json.loads(result.rejected["text"][0].as_py())["id"] == "7"
    assert (result.record_count, len(result.incidents)) == (780, 1)


def test_dictionaries_may_hold_numpy_and_pandas_values():
    plain = [{"id": 1, "timestamp": START, "model": "m", "probabilities": [0.25, 0.75], "label": "1"}]
    record = {"id": np.int64(1), "timestamp": np.datetime64(START, "s"), "model": np.str_("m"), "version": pd.NA}
    record |= {"probabilities": np.array([0.25, 0.75], np.float32), "label": np.int8(1), "segment": np.nan}
    reports = [driftwire.replay(predictions=records)._repr_html_() for records in (plain, [record])]
    assert reports[0] == reports[1]


def test_keywords_are_settings_and_override_the_environment(monkeypatch):
    monkeypatch.setenv("DRIFTWIRE_MARGIN_DETECTOR", "a-distance")
    for keywords, expected in [
        ({}, "a-distance"),
        ({"margin_detector": "rank-scan", "false_alarm_every": timedelta(days=90)}, "rank-scan"),
        ({"models": {"m": {"margin_detector": "cusum"}}}, "cusum"),
    ]:
        assert (
            driftwire.replay(predictions=DRIFTING, **keywords).alerts[0]["data"]["explanation"]["detector"] == expected
        )


def test_a_reference_table_replaces_the_warm_up():
    frame = pd.DataFrame(DRIFTING)
    assert len(driftwire.replay(predictions=frame[600:]).incidents) == 0
    assert len(driftwire.replay(predictions=frame[600:], reference=frame[:600]).incidents) == 1


def test_commands_are_applied():
    command = {"id": "c", "timestamp": START + 700, "action": "ack", "model": "m", "by": "ops"}
    assert driftwire.replay(predictions=DRIFTING, commands=[command]).incidents["acknowledged_by"].to_pylist() == [
        "ops"
    ]


@pytest.mark.parametrize(
    "predictions", [[], pd.DataFrame(DRIFTING)[:0], pl.DataFrame()], ids=["list", "pandas", "polars"]
)
def test_empty_input_gives_empty_tables(predictions):
    result = driftwire.replay(predictions=predictions)
    assert repr(result) == "<ReplayResult: 0 records, 0 incidents, 0 rejected>"
    assert "severity" in result.incidents.column_names


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "at least one input"),
        ({"predictions": 3}, "predictions must be a path"),
        ({"predictions": DRIFTING[0]}, "predictions must be a path"),
        ({"predictions": pd.Series([0.5])}, "predictions must be a DataFrame"),
        ({"predictions": pl.DataFrame(DRIFTING).lazy()}, "but is a LazyFrame"),
        ({"predictions": "missing.jsonl"}, "cannot read missing.jsonl"),
        ({"predictions": [{"model": "\ud800"}]}, r"predictions\[0\] has no JSON form"),
        ({"documents": DRIFTING}, r"every record was rejected.*documents\[0\].*concepts"),
        ({"predictions": DRIFTING, "reference": [{"model": "m"}]}, "the reference is wrong"),
        ({"predictions": DRIFTING, "a_distance_n": 0}, "^a_distance_n is wrong"),
        ({"predictions": DRIFTING, "false_alarm_every": "often"}, "^false_alarm_every is wrong"),
        ({"predictions": DRIFTING, "false_alarms_every": "1y"}, "did you mean false_alarm_every"),
        ({"predictions": DRIFTING, "models": {"m": {"warning_loss": 2}}}, "^warning_loss is wrong"),
    ],
)
def test_a_wrong_argument_is_named(keywords, message):
    with pytest.raises(driftwire.DriftwireError, match=message):
        driftwire.replay(**keywords)


def test_saving_replaces_earlier_results_only_on_request(tmp_path):
    driftwire.replay(predictions=DRIFTING).save(tmp_path)
    result = driftwire.replay(predictions=DRIFTING[:10])
    with pytest.raises(driftwire.DriftwireError, match="overwrite=True"):
        result.save(tmp_path)
    assert read_json_lines(tmp_path / "alerts.jsonl")
    result.save(tmp_path, overwrite=True)
    assert not read_json_lines(tmp_path / "alerts.jsonl")


def test_a_notebook_shows_the_report_and_its_links_stay_in_the_frame(program, tmp_path):
    model = '"><img src=x> & </iframe>'
    notebook = tmp_path / "notebook.html"
    notebook.write_text(driftwire.replay(predictions=[record | {"model": model} for record in DRIFTING])._repr_html_())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto(notebook.as_uri())
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="Models").click()
        expect(frame.locator("#models")).to_be_in_viewport()
        expect(frame.locator("#models")).to_contain_text(model)
        expect(frame.locator("h1")).to_have_text(re.compile("1 open incident"))
        assert page.locator("img").count() == frame.locator("img").count() == 0


def test_importing_the_package_loads_no_other_module():
    code = "import sys; before = set(sys.modules); import driftwire; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split() == ["driftwire"]
