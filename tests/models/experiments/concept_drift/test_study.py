import re

import pyarrow as pa
import pytest

from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.concept_drift.signal import SignalRow
from driftwire.models.experiments.concept_drift.study import StudyOptions, run_study

DOCUMENTS = pa.record_batch({"time": [1], "concepts": [["a"]]})


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"documents": "documents.jsonl"}, "documents must be an Arrow RecordBatch"),
        ({"documents": DOCUMENTS[:0]}, "documents must not be empty"),
        ({"edits": [("a", 1)]}, "edits[0] must be a SignalRow, not ('a', 1)"),
        ({"design": None}, "design must be a StudyOptions, not None"),
        ({"options": {}}, "options must be a ConceptOptions, not {}"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message):
    valid = {
        "documents": DOCUMENTS,
        "edits": [SignalRow("a", 1)],
        "design": StudyOptions(),
        "options": ConceptOptions(),
    }
    with pytest.raises(DriftwireError, match=re.escape(expected_message)):
        run_study(**valid | arguments)


@pytest.mark.parametrize(
    ("name", "value"), [("bin_counts", ()), ("bin_counts", (6, 0)), ("per_stratum", 0), ("idf_total", "words")]
)
def test_invalid_options_are_rejected(name, value):
    with pytest.raises(DriftwireError, match=name):
        StudyOptions(**{name: value})
