"""The fault test interrupts reshards at random. This one starts from a batch that reached only one shard."""

from confluent_kafka import Producer

from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.stream.messages import SourcePartition, encode_message
from tests.end_to_end.harness import Deployment
from tests.models.stream.simulation import partition_records
from tests.streams import generate_mixed_stream

SHARD_COUNT = 2


def test_a_reshard_completes_a_partly_sent_batch(kafka, broker, database, tmp_path):
    records = [pair for pair in generate_mixed_stream(0, 1500, models=6) if pair[0] == "predictions"]
    first, second = len(records) // 3, 2 * len(records) // 3
    with Deployment(broker, database, tmp_path, partitions=1) as deployment:
        assert "no driftwire results" in deployment.run_command("reshard", "--shards", 3, check=False).stderr
        worker = deployment.start_worker(shards=SHARD_COUNT).wait_until_ready()
        deployment.produce_records(records[:first])
        worker.wait_until_processed(first)
        assert worker.stop() == 0

        deployment.produce_records(records[first:second])
        source = SourcePartition(0, 0, deployment.get_topic("classifier-outputs"))
        values = [record for _, record in records]
        _, [message] = partition_records(MARGIN_MONITOR, SHARD_COUNT, source, values, first, second)
        producer = Producer({"bootstrap.servers": broker})
        producer.produce(deployment.get_topic("margins-shards"), encode_message(message), partition=1)
        assert message.rows and producer.flush() == 0

        assert deployment.run_command("reshard", "--shards", 5).stdout == "The group now has 5 shards; it had 2.\n"
        deployment.produce_records(records[second:])
        worker = deployment.start_worker().wait_until_ready()
        assert worker.get_metric("driftwire_shards", lane="margins") == 5
        deployment.assert_results(deployment.run_replay(records))
