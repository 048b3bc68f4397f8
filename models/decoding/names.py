"""Gives names that Unicode can encode in several ways one spelling, NFC."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

_NAME_COLUMNS = frozenset({"model", "version", "predicted", "label", "segment", "genre", "corpus"})


def normalize_name(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def normalize_name_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Concepts are left as they are, since their monitor reports each spelling."""
    for index, name in enumerate(batch.schema.names):
        if name in _NAME_COLUMNS and (column := batch.column(index)).null_count < len(batch):
            # Testing the whole buffer is many times faster than testing each value.
            if not (data := column.buffers()[2]) or data.to_pybytes().isascii():
                continue
            encoded = pc.dictionary_encode(column)
            names = pa.array(map(normalize_name, encoded.dictionary.to_pylist()), pa.string())
            batch = batch.set_column(index, batch.schema.field(index), names.take(encoded.indices))
    return batch
