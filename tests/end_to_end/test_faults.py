"""With faults injected, the workers' results equal those of `replay`. `make faults` runs the long version."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from random import Random

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec

from tests.end_to_end.harness import DRIFTWIRE, Deployment, read_stored_rows
from tests.services.kafka_cluster import NODE_COUNT
from tests.services.server import WAIT_TIMEOUT_SECONDS, wait_until
from tests.streams import START, generate_mixed_stream

FAULT_COUNT = int(os.environ.get("DRIFTWIRE_TEST_FAULTS", 0))  # by default, the short version
SEED = int(os.environ.get("DRIFTWIRE_TEST_SEED", 0))
WORKER_COUNT = 3
PARTITION_COUNT = 4  # of documents and of predictions
SHARD_COUNTS = range(1, 7)
SESSION_TIMEOUT_SECONDS = 4
# Delays from producing a batch to a fault. Chosen by hand, so that faults occur during ingestion, while records
# are in the reorder buffer, and while results are written.
FAULT_DELAYS_SECONDS = (0, 0.05, 0.3, 2, 2.5)
PRODUCER_CONFIG = {"linger.ms": 1000}


class FaultInjector:
    """Each fault first calls `produce_batch`, so that it occurs while records are in flight."""

    def __init__(self, deployment, cluster, postgres, random, produce_batch):
        self.deployment = deployment
        self.cluster = cluster
        self.postgres = postgres
        self.random = random
        self.produce_batch = produce_batch
        self.workers = self._start_workers()

    def wait_until_workers_ready(self):
        """Fail if a worker has exited: each must survive outages and the faults of the other workers."""
        for worker in self.workers:
            worker.wait_until_ready()
            assert not worker.get_metric("driftwire_irregular_records_total", reason="late"), worker.read_log()

    def kill_one_worker(self):
        self._pop_busy_worker().kill()
        self.workers.append(self.deployment.start_worker())

    def kill_all_workers(self):
        for worker in [self._pop_busy_worker(), *self.workers]:
            worker.kill()
        self.produce_batch()
        self.workers = self._start_workers()

    def replace_worker_gracefully(self):
        assert self._pop_busy_worker().stop() == 0
        self.produce_batch()
        self.workers.append(self.deployment.start_worker())

    def pause_worker(self):
        paused_worker = self._pop_busy_worker()
        paused_worker.process.send_signal(signal.SIGSTOP)
        self.produce_batch()
        time.sleep(SESSION_TIMEOUT_SECONDS + 2)
        self.wait_until_workers_ready()
        self.produce_batch()
        time.sleep(3)  # the new owners of its shards write a checkpoint
        paused_worker.process.send_signal(signal.SIGCONT)
        self.workers.append(paused_worker)

    def restart_broker(self):
        """Its partitions get new leaders, and then return to it."""
        leaders = self._list_leaders()
        node_id = self.random.choice(sorted(set(leaders.values())))  # the node that joined last may lead nothing
        node = self.cluster.nodes[node_id - 1]
        self.produce_batch()
        node.stop()
        assert self._list_leaders() != leaders
        self.produce_batch()
        self._restore_cluster()

    def kill_broker(self):
        self._wait_during_batch()
        self.random.choice(self.cluster.nodes).kill()
        self._restore_cluster()

    def kill_all_brokers(self):
        self._wait_during_batch()
        for node in self.cluster.nodes:
            node.kill()
        self._restore_cluster()

    def reshard(self):
        """Stop or kill the workers, and kill the first attempt at a random stage."""
        stopped_workers = [self._pop_busy_worker(), *self.workers]
        stop_signal = self.random.choice([signal.SIGTERM, signal.SIGKILL])
        for worker in stopped_workers:
            worker.process.send_signal(stop_signal)
        for worker in stopped_workers:
            worker.process.wait()
        self.produce_batch()
        self._interrupt_reshard()
        if self.random.random() < 0.75 or not FAULT_COUNT:  # otherwise the workers use whichever layout is current
            self.deployment.run_command("reshard", "--shards", self.random.choice(SHARD_COUNTS))
        self.workers = self._start_workers()

    def recreate_input_topic(self):
        """Once it has been read, since deleting unread records does lose them. Half the time, no worker is running."""
        topic = self.deployment.get_topic(self.random.choice(["documents", "classifier-outputs"]))
        admin = self.cluster.create_admin()
        self.produce_batch()
        wait_until(lambda: self._is_consumed(admin, topic), f"{topic} to be read")
        if kills_workers := self.random.random() < 0.5:
            for worker in self.workers:
                worker.kill()
        admin.delete_topics([topic])[topic].result()
        wait_until(lambda: _create_topic(admin, topic), f"{topic} to be created")
        wait_until(lambda: (topic, PARTITION_COUNT - 1) in self.cluster.list_partitions(), f"{topic} to appear")
        self.cluster.start()
        self.produce_batch()
        if kills_workers:
            self.workers = self._start_workers()

    def kill_database(self):
        self._wait_during_batch()
        self.postgres.kill()
        self.produce_batch()
        worker = self.workers[0]
        worker.wait_until(lambda: worker.http_get("/readyz") == (503, "waiting for the database\n"))
        self.postgres.start()

    def _start_workers(self):
        return [self.deployment.start_worker() for _ in range(WORKER_COUNT)]

    def _pop_busy_worker(self):
        """Produce a batch, wait for a random delay, then remove and return a random worker."""
        self._wait_during_batch()
        return self.workers.pop(self.random.randrange(len(self.workers)))

    def _wait_during_batch(self):
        self.produce_batch()
        time.sleep(self.random.choice(FAULT_DELAYS_SECONDS))

    def _restore_cluster(self):
        self.cluster.start()
        self.cluster.elect_preferred_leaders()

    def _list_leaders(self):
        return {name: partition.leader for name, partition in self.cluster.list_partitions().items()}

    def _interrupt_reshard(self):
        command = [DRIFTWIRE, "reshard", "--shards", str(self.random.choice(SHARD_COUNTS))]
        with subprocess.Popen(command, env=self.deployment.build_environment(), stderr=subprocess.PIPE) as process:
            stage = self.random.choice([b"Restoring", b"Writing", b"Switching", b"Deleting"])
            log_lines = []
            while not log_lines or stage not in log_lines[-1]:
                log_lines.append(process.stderr.readline())
                assert log_lines[-1], b"".join(log_lines).decode()
            time.sleep(self.random.choice([0, 0.01, 0.1]))
            process.kill()

    def _is_consumed(self, admin, topic):
        partitions = [TopicPartition(topic, index) for index in range(PARTITION_COUNT)]
        end_offsets = admin.list_offsets(dict.fromkeys(partitions, OffsetSpec.latest()))
        request = ConsumerGroupTopicPartitions(self.deployment.topic_prefix, partitions)
        [committed] = admin.list_consumer_group_offsets([request]).values()
        return all(
            max(partition.offset, 0) == end_offsets[TopicPartition(topic, partition.partition)].result().offset
            for partition in committed.result().topic_partitions
        )


def _create_topic(admin, topic):
    with suppress(KafkaException):  # it is still being deleted
        admin.create_topics([NewTopic(topic, PARTITION_COUNT)])[topic].result(WAIT_TIMEOUT_SECONDS)
        return True
    return False


FAULTS = [
    FaultInjector.kill_one_worker,
    FaultInjector.pause_worker,
    FaultInjector.restart_broker,
    FaultInjector.kill_database,
    FaultInjector.reshard,
    FaultInjector.recreate_input_topic,
]
if FAULT_COUNT:  # these repeat parts of the others, and the short version has no time for them
    FAULTS += [
        FaultInjector.kill_all_workers,
        FaultInjector.replace_worker_gracefully,
        FaultInjector.kill_broker,
        FaultInjector.kill_all_brokers,
    ]
SCHEDULE_LENGTH = FAULT_COUNT or len(FAULTS)


def generate_records():
    """Return (stream, record) pairs in event-time order, with an `ack` command while model-0 is drifting."""
    step_count = max(4000, 300 * SCHEDULE_LENGTH)
    records = generate_mixed_stream(SEED, step_count, models=6, corpora=3)
    ack_timestamp = START + 60 * int(step_count * 0.7) + 50
    ack = {"id": "c", "timestamp": ack_timestamp, "action": "ack", "model": "model-0", "by": "ops"}
    return sorted([*records, ("commands", ack)], key=lambda pair: pair[1]["timestamp"])


def assign_partitions(records, random):
    return [
        (stream, record, random.randrange(PARTITION_COUNT if stream in ("documents", "predictions") else 1))
        for stream, record in records
    ]


def produce_within_lateness(deployment, records):
    """Tombstones go first, so that no partition's records wait for a connection or a new leader and become late."""
    producer = deployment.create_producer(PRODUCER_CONFIG)
    tombstones = {(stream, None, partition) for stream, _, partition in records}
    deployment.produce_records(tombstones, producer=producer)
    start_time = time.monotonic()
    deployment.produce_records(records, producer=producer)
    if (seconds := time.monotonic() - start_time) > 1:
        print(f"  producing a batch took {seconds:.1f} s", flush=True)


def assert_windows_so_far(deployment, expected):
    """Fail early in a long run. A stored window never changes."""
    tables = read_stored_rows(deployment.database)
    for name in ("margin_windows", "concept_windows"):
        for key, row in tables[name].items():
            assert row == expected.tables[name].get(key)


def draw_fault_schedule(random):
    """Concatenate random permutations of FAULTS, so that each fault occurs about equally often."""
    schedule = [fault for _ in range(SCHEDULE_LENGTH) for fault in random.sample(FAULTS, len(FAULTS))]
    return schedule[:SCHEDULE_LENGTH]


@pytest.mark.timeout(300 + 60 * SCHEDULE_LENGTH)
def test_results_equal_replay_despite_faults(cluster, postgres, database, tmp_path):
    random = Random(SEED)
    records = generate_records()
    unsent_records = assign_partitions(records, random)
    batch_size = len(unsent_records) // (2 * SCHEDULE_LENGTH + 2)  # a fault produces about two batches
    schedule = draw_fault_schedule(random)
    settings = {"session_timeout": f"{SESSION_TIMEOUT_SECONDS}s", "checkpoint_every": "1s"}

    with Deployment(cluster.address, database, tmp_path, **settings) as deployment:

        def produce_batch():
            produce_within_lateness(deployment, unsent_records[:batch_size])
            del unsent_records[:batch_size]

        expected = deployment.run_replay(records)
        assert {alert["data"]["kind"] for alert in expected.alerts_by_id.values()} >= {"margin", "accuracy", "concept"}
        cluster.nodes[-1].stop()  # the first start must not reduce the replication factor
        injector = FaultInjector(deployment, cluster, postgres, random, produce_batch)
        injector.wait_until_workers_ready()
        cluster.start()
        assert {len(partition.replicas) for partition in cluster.list_partitions().values()} == {NODE_COUNT}
        for index, inject_fault in enumerate(schedule, 1):
            injector.wait_until_workers_ready()
            if index % len(FAULTS) == 0:
                assert_windows_so_far(deployment, expected)
            print(time.strftime("%X"), index, inject_fault.__name__, flush=True)
            inject_fault(injector)
        injector.wait_until_workers_ready()
        while unsent_records:
            produce_batch()
        deployment.assert_results(expected)
        injector.wait_until_workers_ready()
