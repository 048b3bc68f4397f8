"""Lets an input topic be deleted and created again, with any number of partitions, while the worker runs."""

from collections.abc import Collection

import aiokafka.client
from aiokafka import AIOKafkaClient, AIOKafkaConsumer
from aiokafka.cluster import ClusterMetadata
from aiokafka.protocol.metadata import MetadataRequest
from faust.assignor.client_assignment import ClientMetadata
from faust.assignor.partition_assignor import MemberAssignmentMapping, MemberMetadataMapping, PartitionAssignor


class ExistingPartitionAssignor(PartitionAssignor):
    def assign(self, cluster: ClusterMetadata, member_metadata: MemberMetadataMapping) -> MemberAssignmentMapping:
        """Faust's assignor keeps each member's previous partitions, and fails if some no longer exist."""
        for metadata in member_metadata.values():
            client_metadata = ClientMetadata.loads(metadata.user_data)
            for topic, partitions in client_metadata.assignment.actives.items():
                partitions[:] = sorted(set(partitions) & (cluster.partitions_for_topic(topic) or set()))
            metadata.user_data = client_metadata.dumps()
        return super().assign(cluster, member_metadata)


def disable_auto_creation(input_topics: Collection[str]) -> None:
    """Otherwise a consumer's metadata request creates a deleted topic again before its administrator can."""

    def create_request(topics: list[str] | None = None) -> MetadataRequest:
        return MetadataRequest(topics, allow_auto_topic_creation=set(input_topics).isdisjoint(topics or ()))

    aiokafka.client.MetadataRequest = create_request


def get_client(consumer: AIOKafkaConsumer) -> AIOKafkaClient:
    return consumer._client
