"""Runs the decoder over a file of any format."""

from collections.abc import Iterator
from pathlib import Path

from driftwire.agents.files.csv.records import read_csv_blocks
from driftwire.agents.files.json_lines import read_json_blocks
from driftwire.agents.files.parquet import list_data_files, read_parquet_blocks
from driftwire.agents.files.record_blocks import RecordBlock
from driftwire.agents.files.source import CSV_SUFFIXES, get_format, open_input_file
from driftwire.models.batches import Stream
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.raw import DecodedBatch


def decode_file(path: Path, stream: Stream, decoder: Decoder, now: int) -> Iterator[tuple[RecordBlock, DecodedBatch]]:
    """Yield the records in file order, some thousands at a time. `path` may be a directory of Parquet files."""
    file_paths = list_data_files(path)
    for file_index, file_path in enumerate(file_paths):
        with open_input_file(file_path, path if path.is_dir() else None) as file:
            if file.is_parquet:
                blocks = read_parquet_blocks(file, stream, decoder)
            elif get_format(file_path) in CSV_SUFFIXES:
                blocks = read_csv_blocks(file, stream, decoder)
            else:
                blocks = read_json_blocks(file, stream, decoder)
            for block in blocks:
                block.progress = (file_index + block.progress) / len(file_paths)
                yield block, block.decode(now)
