import numpy as np

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.files.decoding import decode_file
from driftwire.agents.settings import load_settings
from tests.models.decoding.helpers import NOW, convert_to_rows


def decode_path(path, stream, **settings):
    """Return the rows, and the reason for each rejected line. Assert that a worker decodes what `send` sends alike."""
    decoder = build_decoder(load_settings({f"DRIFTWIRE_{name.upper()}": str(text) for name, text in settings.items()}))
    rows, reasons_by_line = [], {}
    for block, decoded in decode_file(path, stream, decoder, NOW):
        rejected_positions = np.array([rejection.position for rejection in decoded.rejections], np.int64)
        values = block.encode_records(np.arange(len(block.lines)))
        for position, value in zip(rejected_positions, block.encode_rejected_records(rejected_positions), strict=True):
            values[position] = value
        worker_decoded = decoder.decode(stream, values, block.get_envelope, NOW)
        assert worker_decoded.batch.to_pylist() == decoded.batch.to_pylist()
        assert worker_decoded.positions.tolist() == decoded.positions.tolist()
        rows += convert_to_rows(decoded.batch)
        reasons_by_line |= {int(block.lines[position]): reason for position, _, reason in decoded.rejections}
    return rows, reasons_by_line


def decode_column(path, stream, name, **settings):
    rows, reasons_by_line = decode_path(path, stream, model="m", **settings)
    assert reasons_by_line == {}
    return [row.get(name) for row in rows]
