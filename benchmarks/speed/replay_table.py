"""Runs `driftwire.replay` on the table in an Arrow file. The file is memory-mapped, so loading it costs nothing."""

import sys

import pyarrow as pa

import driftwire

driftwire.replay(predictions=pa.ipc.open_file(pa.memory_map(sys.argv[1])).read_all())
