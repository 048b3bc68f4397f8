"""How `export` writes the fields that must come back unchanged in a labelled file, and how they are read back."""

import re
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.batches import LABEL_SEPARATOR
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.label_sets import format_label_set
from driftwire.models.decoding.records import Label, LabelSet, to_text

# The field holds the id of the incident that most affected the record, or the prefix and the name of a random sample.
SAMPLE_FIELD = "driftwire_sample"
RANDOM_PREFIX = "random"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
_EXACT_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")  # Excel shows and saves a longer one in scientific notation
_CONVERTED_TEXT = re.compile(  # by a spreadsheet or a CSV reader
    rf"""[\s'=+\-@].*                              # a formula, or text that loses its first character
    | .*\s                                         # or its last
    | (?=.*\d) (?:[\W\d] | {_MONTH} | [ap]m | [etz])++  # a number, a date or a time
    | true | false | \#?n/?a | nan | null | none | inf | <na>""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def escape_cell(text: str, *, is_for_spreadsheet: bool) -> str:
    """Prefix an apostrophe to text that would not come back as it is. `_unescape_cell` undoes it.

    >>> [escape_cell(text, is_for_spreadsheet=True) for text in ("17", "007", "1-2", "=A1", "r93", "a ")]
    ['17', "'007", "'1-2", "'=A1", 'r93', "'a '"]
    """
    is_converted = is_for_spreadsheet and _CONVERTED_TEXT.fullmatch(text) and not _EXACT_INTEGER.fullmatch(text)
    if not (is_converted or text.startswith("'")):
        return text
    return f"'{text}'" if text[-1].isspace() or text[-1] == "'" else f"'{text}"


def _unescape_cell(value: str | float) -> str:
    text = to_text(value)
    return text[1:].removesuffix("'") if text.startswith("'") else text


def format_model_output(class_name: str, *, is_multi_label: bool) -> str:
    """A multi-label prediction's classes become a JSON list."""
    if not is_multi_label:
        return class_name
    return msgspec.json.encode(list(filter(None, class_name.split(LABEL_SEPARATOR)))).decode()


def restore_exported_label(record: Label) -> bool:
    """Undo the escapes of an exported row. Return whether it is labelled."""
    if record.label is None or (isinstance(record.label, str) and record.label.isspace()):
        return False
    if record.id is None:
        raise InvalidRecordError("field", "the exported row has lost its `id`")
    record.id = _unescape_cell(record.id)
    record.model = record.model and _unescape_cell(record.model)
    record.model_output = _parse_model_output(record.model_output)
    if isinstance(record.label, str):  # it may be a copy of `model_output`
        record.label = _parse_model_output(record.label) or record.label
    return True


def find_incident_labels(batch: pa.RecordBatch) -> NDArray[np.bool_]:
    """Return, for each row, whether it is the label of one of an incident's most affected records."""
    if batch["sample"].null_count == len(batch):
        return np.zeros(len(batch), np.bool_)
    return ~np.asarray(pc.starts_with(batch["sample"], RANDOM_PREFIX).fill_null(True).to_numpy(zero_copy_only=False))


def _parse_model_output(value: Any) -> str | None:
    """Return the class in the form of the column `label`, or None if `value` is not one."""
    if not isinstance(value, str | int | float):
        return None
    text = _unescape_cell(value)
    with suppress(msgspec.DecodeError):
        return format_label_set(msgspec.json.decode(text, type=LabelSet), ())
    return text
