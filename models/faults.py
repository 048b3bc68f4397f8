"""Attributes an exception in a monitor to one model or corpus, so that a pipeline can suspend that key alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple


class Fault(NamedTuple):
    key: str
    error: Exception
    time: int | None = None  # these two are of the record being processed, if there is one
    trigger_id: str = ""


@dataclass
class FaultCollector:
    faults: list[Fault] = field(default_factory=list)
    may_retry: bool = False  # the monitor being called has changed no state yet


# A context variable reaches the parts of a composite monitor, and every method, without a parameter for it.
_COLLECTOR: ContextVar[FaultCollector | None] = ContextVar("fault_collector", default=None)


@contextmanager
def collect_faults() -> Iterator[list[Fault]]:
    """Yield the list to which `isolate_faults` appends."""
    collector = FaultCollector()
    with _COLLECTOR.set(collector):
        yield collector.faults


def get_collector() -> FaultCollector | None:
    return _COLLECTOR.get()


def forbid_retry() -> None:
    """Declare that the batch is about to change state, so that it cannot be passed again one key at a time."""
    if collector := _COLLECTOR.get():
        collector.may_retry = False


@contextmanager
def isolate_faults(key: str, time: int | None = None, trigger_id: str = "") -> Iterator[None]:
    """Enclose work on one key. Within `collect_faults`, an exception ends only this block.

    >>> with collect_faults() as faults, isolate_faults("spam"):
    ...     1 / 0
    >>> [fault.key for fault in faults]
    ['spam']
    """
    try:
        yield
    except Exception as error:
        report_fault(Fault(key, error, time, trigger_id))


def report_fault(fault: Fault) -> None:
    """Raise the error outside `collect_faults`. A `MemoryError` is always raised, since no key causes it."""
    collector = _COLLECTOR.get()
    if collector is None or isinstance(fault.error, MemoryError):
        raise fault.error
    collector.faults.append(fault)


def get_faults() -> Sequence[Fault]:
    """Return the faults so far of the enclosing `collect_faults`."""
    collector = _COLLECTOR.get()
    return collector.faults if collector else ()
