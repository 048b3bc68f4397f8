"""The loop of the baselines that use aiokafka alone."""

import asyncio

from aiokafka import AIOKafkaConsumer


def consume_topic(process_value, broker, group_id, topic, progress):
    async def consume_batches():
        async with AIOKafkaConsumer(
            topic, bootstrap_servers=broker, group_id=group_id, auto_offset_reset="earliest", session_timeout_ms=30_000
        ) as consumer:
            while True:
                for batch in (await consumer.getmany(timeout_ms=1000)).values():
                    progress[0] += len([process_value(record.value) for record in batch])

    asyncio.run(consume_batches())
