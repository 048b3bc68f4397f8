"""Reads the inputs of `replay` and `send`, with a progress bar."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rich.console import Console
from rich.progress import Progress

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.settings import Settings
from driftwire.agents.sources import InputChunk, Source, decode_source
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.batches import Stream
from driftwire.models.decoding.dead_letters import DeadLetter
from driftwire.models.decoding.input_checks import InputChecks
from driftwire.models.errors import DriftwireError

type Inputs = Mapping[Stream, Source]


@dataclass
class RejectionSummary:
    """Its fields are keys of `--json` output."""

    count: int = 0
    first: str | None = None  # the origin and reason of the first rejected record

    def add(self, dead_letters: list[DeadLetter]) -> None:
        self.count += len(dead_letters)
        if dead_letters and not self.first:
            self.first = f"{dead_letters[0].origin}: {dead_letters[0].reason}"

    def raise_if_all_rejected(self, accepted_count: int) -> None:
        if self.count and not accepted_count:
            raise DriftwireError(f"every record was rejected. The first, at {self.first}")


def count_unlabelled_rows(chunk: InputChunk) -> int:
    """The decoder skips the rows of an exported file that have no label."""
    return chunk.decoded.tombstone_count if chunk.stream == "labels" else 0


def create_progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def read_inputs(
    inputs: Inputs,
    settings: Settings,
    progress: Progress,
    *,
    check_mapping: bool = True,
    checks: InputChecks | None = None,
) -> Iterator[InputChunk]:
    """Each input is decoded with the settings of its stream's first topic.

    With `check_mapping`, a mapping that matches none of the documents raises after their last chunk.
    """
    start_time, default_decoder = get_current_time(), build_decoder(settings)
    for stream, source in inputs.items():
        topic_settings = settings.get_topic_settings(settings.kafka.input_topics[stream][0])
        decoder = default_decoder if topic_settings is settings else build_decoder(topic_settings)
        task = progress.add_task(f"Reading {stream}", total=1)
        for chunk in decode_source(source, stream, decoder, start_time):
            if checks:
                checks.add_batch(stream, chunk.decoded.batch, decoder.get_field_mapper(stream), start_time)
            yield chunk
            progress.update(task, completed=chunk.progress)
        if check_mapping and (taxonomy := decoder.taxonomy) and taxonomy.has_misses and not taxonomy.has_hits:
            raise DriftwireError(
                f"the mapping {topic_settings.service.mapping} matches no tag or text of any document: "
                "check that its topics are spelled as in the documents, or unset DRIFTWIRE_MAPPING"
            )
