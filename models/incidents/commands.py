"""An operator's action on an incident or a subject."""

from typing import Literal

from msgspec import Struct

Action = Literal["ack", "mute", "unmute", "accept", "delete"]


class Command(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Names an incident, or else a model, a concept (in any corpus, unless one is named) or a corpus."""

    id: str
    time: int
    action: Action
    incident: str | None = None
    model: str | None = None
    corpus: str | None = None
    concept: str | None = None
    duration: int | None = None  # of a mute, in microseconds
    by: str | None = None
    note: str | None = None

    @property
    def target(self) -> tuple[str | None, ...]:
        return self.incident, self.model, self.corpus, self.concept

    @property
    def end_time(self) -> int:
        return self.time + (self.duration or 0)
