"""A Faust app that uses the consumer, assignor and table patches."""

from functools import cached_property
from typing import Any

import faust
from faust.app import base

from driftwire.agents.worker.faust_patches.consumer import BatchConsumer, BatchTransport, IdempotentFlowControl
from driftwire.agents.worker.faust_patches.metadata import ExistingPartitionAssignor
from driftwire.agents.worker.faust_patches.table import ImmediateTableManager, TextKeyTable


class PatchedApp(faust.App):
    class BootStrategy(base.BootStrategy):
        enable_web = False
        enable_kafka_producer = False  # all writes go through a `RetryingProducer`

    @cached_property
    def flow_control(self) -> IdempotentFlowControl:
        return IdempotentFlowControl(loop=self.loop)

    @property
    def batch_consumer(self) -> BatchConsumer:
        assert isinstance(self.consumer, BatchConsumer)
        return self.consumer

    def _new_transport(self) -> BatchTransport:
        return BatchTransport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Create none: the tables are in memory."""


def create_patched_app(group_id: str, protocol_name: str, **faust_settings: Any) -> PatchedApp:
    class NamedAssignor(ExistingPartitionAssignor):
        @property
        def name(self) -> str:
            return protocol_name

    return PatchedApp(
        group_id,
        Table=TextKeyTable,
        TableManager=ImmediateTableManager,
        PartitionAssignor=NamedAssignor,
        **faust_settings,
    )
