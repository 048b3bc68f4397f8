"""The state that the scenarios of one benchmark run share."""

from contextlib import ExitStack
from functools import cached_property

from tests.services.kafka import Kafka


class BenchmarkContext(ExitStack):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    @cached_property
    def broker(self):
        """The address of a Kafka server, which starts on first use."""
        return self.enter_context(Kafka()).address

    def scale_count(self, count):
        """Multiply `count` by --scale. The result is at least 1."""
        return max(1, round(count * self.scale))
