"""Three Apache Kafka nodes on loopback, each a broker and a controller."""

from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import AdminClient

from tests.services.kafka import Kafka
from tests.services.server import WAIT_TIMEOUT_SECONDS, wait_until

NODE_COUNT = 3
CLUSTER_PROPERTIES = {
    "default.replication.factor": NODE_COUNT,
    "offsets.topic.replication.factor": NODE_COUNT,
    "min.insync.replicas": NODE_COUNT - 1,
    "num.partitions": 4,
    "auto.leader.rebalance.enable": "false",  # so that only a test changes a leader
}
METADATA_TIMEOUT_SECONDS = 10


class KafkaCluster:
    def __init__(self):
        properties = [CLUSTER_PROPERTIES | {"node.id": node_id} for node_id in range(1, NODE_COUNT + 1)]
        self.nodes = [Kafka(property_overrides=overrides) for overrides in properties]
        voters = ",".join(f"{node_id}@{node.controller_address}" for node_id, node in enumerate(self.nodes, 1))
        for overrides in properties:
            overrides["controller.quorum.voters"] = voters
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.close()

    def start(self):
        """Start the stopped nodes together, since none is ready without a quorum. Wait until all are in sync."""
        with ThreadPoolExecutor(NODE_COUNT) as executor:
            list(executor.map(Kafka.start, self.nodes))
        wait_until(self._is_in_sync, "every replica to be in sync", poll_seconds=0.5)

    def create_admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def list_partitions(self):
        """Return each partition's metadata, by topic and index."""
        topics = self.create_admin().list_topics(timeout=METADATA_TIMEOUT_SECONDS).topics
        return {(name, index): each for name, topic in topics.items() for index, each in topic.partitions.items()}

    def elect_preferred_leaders(self):
        admin = self.create_admin()
        admin.elect_leaders(ElectionType.PREFERRED).result(WAIT_TIMEOUT_SECONDS)

    def _is_in_sync(self):
        try:
            partitions = self.list_partitions().values()
        except KafkaException:
            return False
        return all(partition.leader >= 0 and len(partition.isrs) == len(partition.replicas) for partition in partitions)
