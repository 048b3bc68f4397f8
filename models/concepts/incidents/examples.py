"""The ids, titles and URLs of a corpus's latest documents, for the `examples` in an incident's explanation."""

from bisect import bisect_right

import pyarrow as pa

from driftwire.models.runtime.state import State

# These limits were chosen by hand.
MAX_EXAMPLES = 5  # in one explanation
_RETAINED_COUNT = 4096  # documents, after truncation

_COLUMN_NAMES = ["id", "title", "url"]
_SCHEMA = pa.schema([(name, pa.string()) for name in _COLUMN_NAMES])

type Example = dict[str, str | None]


class ExampleBuffer:
    """A document's number is the count of the corpus's documents before it."""

    def __init__(self) -> None:
        self._batches: list[pa.RecordBatch] = []
        self._offsets = [0]  # by batch, plus one: the number of its first document

    def add_documents(self, batch: pa.RecordBatch) -> None:
        columns = pa.record_batch([batch[name] for name in _COLUMN_NAMES], schema=_SCHEMA)
        self._batches.append(_copy_batch(columns))
        self._offsets.append(self._offsets[-1] + len(batch))

    def get_example(self, document_number: int) -> Example | None:
        """Return None if truncation has removed the document."""
        if document_number < self._offsets[0]:
            return None
        index = bisect_right(self._offsets, document_number) - 1
        batch, row = self._batches[index], document_number - self._offsets[index]
        return {name: batch[name][row].as_py() for name in _COLUMN_NAMES}

    def truncate(self) -> None:
        retained, end = _copy_batch(self._concat_batches()[-_RETAINED_COUNT:]), self._offsets[-1]
        self._batches, self._offsets = [retained], [end - len(retained), end]

    def snapshot(self) -> State:
        rows = self._concat_batches().serialize().to_pybytes()  # an Arrow IPC message, which has no column names
        return {"first_document_number": self._offsets[0], "column_names": _COLUMN_NAMES, "rows": rows}

    def restore(self, state: State) -> None:
        self._batches, self._offsets = [], [state["first_document_number"]]
        stored_schema = pa.schema([(name, pa.string()) for name in state["column_names"]])
        self.add_documents(pa.ipc.read_record_batch(state["rows"], stored_schema))

    def _concat_batches(self) -> pa.RecordBatch:
        return pa.concat_batches(self._batches or [pa.RecordBatch.from_pylist([], _SCHEMA)])


def _copy_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A slice would keep all of its parent's buffers in memory."""
    return pa.concat_batches([batch])
