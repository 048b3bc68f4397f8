"""Writes a generator's records in the format that a path's suffix names."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet

TABLE_WRITERS = {
    ".csv": pyarrow.csv.write_csv,
    ".parquet": pyarrow.parquet.write_table,
    ".arrow": lambda table, path: pyarrow.feather.write_feather(table, path, compression="uncompressed"),
}


def write_records(path, generator, record_count):
    chunks = (b"\n".join(values) + b"\n" for _, values in generator.generate_chunks(record_count))
    if path.suffix in TABLE_WRITERS:
        table = pa.concat_tables(pyarrow.json.read_json(pa.BufferReader(chunk)) for chunk in chunks)
        TABLE_WRITERS[path.suffix](table, path)
    else:
        with path.open("wb") as file:
            file.writelines(chunks)
    return path
