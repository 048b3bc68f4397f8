"""Rollouts from a producer's records to the report."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

import driftwire
from tests.agents.command_line import get_output

FIELD_BUILDERS = {  # from a signed margin to a record's fields, and whether those are comparable between versions
    "probabilities": (lambda margin: {"probabilities": {"ham": expit(-margin), "spam": expit(margin)}}, True),
    "one probability": (lambda margin: {"probabilities": expit(margin)}, True),
    "logits": (lambda margin: {"logits": [0.0, margin]}, True),
    "scores that are probabilities": (lambda margin: {"scores": [expit(-margin), expit(margin)]}, True),
    "other scores": (lambda margin: {"scores": [-2.0, margin - 2]}, False),
    "margin": (lambda margin: {"margin": margin}, False),
    "margin beside probabilities": (lambda margin: {"margin": margin, "probabilities": expit(margin)}, False),
}


def generate_records(build_fields):
    """Version 2 replaces version 1 at record 1,000, with margins a tenth as large."""
    rng = np.random.default_rng(0)
    margins = rng.normal(3, 1, 1100) * rng.choice([-1, 1], 1100) * np.repeat([1, 0.1], [1000, 100])
    return [
        {"id": index, "timestamp": 1_767_225_600 + 60 * index, "model": "filter", "version": 1 + index // 1000}
        | build_fields(margin)
        for index, margin in enumerate(margins.tolist())
    ]


@pytest.mark.parametrize("convert", [list, pa.Table.from_pylist])
@pytest.mark.parametrize("form", FIELD_BUILDERS)
def test_confidence_is_compared_only_if_it_is_log_odds(form, convert):
    build_fields, is_comparable = FIELD_BUILDERS[form]
    incidents = driftwire.replay(predictions=convert(generate_records(build_fields))).incidents.to_pylist()
    expected = [("2", "critical", "1019")] if is_comparable else []
    assert [(incident["version"], incident["severity"], incident["trigger_id"]) for incident in incidents] == expected


def test_the_report_and_explain_show_the_comparison(tmp_path):
    result = driftwire.replay(predictions=generate_records(FIELD_BUILDERS["logits"][0]))
    result.save(tmp_path)
    [summary] = result.incidents["summary"].to_pylist()
    output = get_output("explain", "filter", "--version", "2", "--database", tmp_path, "--out", tmp_path)
    assert "differs from version 1" in " ".join(output.split())
    [explanation_path] = tmp_path.glob("explain-*.html")
    for path in (tmp_path / "report.html", explanation_path):
        page = path.read_text()
        assert summary in page and "<h4>Compared with version</h4><p>1</p>" in page and "<h4>Signals</h4>" in page
