"""Adds their texts to the example records of incidents."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from driftwire.agents.report.cards import IncidentCard
from driftwire.agents.report.input_records import RecordSource, find_sources
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.terminal import escape_controls
from driftwire.models.errors import DriftwireError
from driftwire.models.times import from_datetime

_TIMEOUT_SECONDS = 20  # for reading a topic; chosen by hand


def add_example_texts(engine: sa.Engine, cards: Sequence[IncidentCard], path: Path | None) -> list[IncidentCard]:
    """Give an `excerpt` to each example of `cards`, all of one model version, whose record can be found.

    Without `path`, read the file of the replay or the predictions topics. Then a failure is only printed.
    """
    example_times = [times for card in cards if (times := _get_example_times(card))]
    if not example_times:
        return list(cards)
    search = _TextSearch(cards[0].incident, example_times)
    try:
        sources = find_sources(engine, "predictions", cards[0].incident.model, path)
        names = " or ".join(search.read_source(source) for source in sources if search.missing_ids)
    except DriftwireError as error:
        if path is not None:
            raise
        print(escape_controls(f"The examples' texts were not read: {error}"), file=sys.stderr)
    else:
        if search.missing_ids:
            print(
                escape_controls(f"{len(search.missing_ids)} of the examples have no text in {names}"), file=sys.stderr
            )
    return [card._replace(examples=[search.add_text(example) for example in card.examples]) for card in cards]


class _TextSearch:
    def __init__(self, incident: StoredRow, example_times: Sequence[Mapping[str, int]]) -> None:
        self.missing_ids = {record_id for times in example_times for record_id in times}
        self._example_times = example_times
        self._model, self._version = incident.model, incident.version or ""
        self._texts: dict[str, str] = {}

    def add_text(self, example: Mapping[str, str]) -> Mapping[str, str]:
        text = self._texts.get(example["id"])
        return example if text is None else {**example, "excerpt": text}

    def read_source(self, source: RecordSource) -> str:
        """Read from the first example of each incident in turn, until its examples are found. Return what was read."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        try:
            for times in [dict.fromkeys(self.missing_ids, 0)] if source.path else self._example_times:
                with closing(source.read_batches(min(times.values()), deadline)) as batches:
                    while not self.missing_ids.isdisjoint(times) and (batch := next(batches, None)) is not None:
                        self._search_batch(batch)
        except TimeoutError:
            return f"the part of {source.name} that was read in {_TIMEOUT_SECONDS} s"
        return source.name

    def _search_batch(self, batch: pa.RecordBatch) -> None:
        is_example = pc.is_in(batch["id"], pa.array(self.missing_ids, pa.string()))
        for row in batch.select(["id", "model", "version", "text"]).filter(is_example).to_pylist():
            if (row["model"], row["version"] or "") == (self._model, self._version) and row["text"] is not None:
                self._texts.setdefault(row["id"], row["text"])
                self.missing_ids.discard(row["id"])


def _get_example_times(card: IncidentCard) -> dict[str, int]:
    """Return the event time of each example that has no excerpt, by id. Without a time, it follows the onset."""
    return {
        example["id"]: from_datetime(
            datetime.fromisoformat(example["time"]) if "time" in example else card.incident.onset
        )
        for example in card.examples
        if "excerpt" not in example
    }
