"""A Faust agent in the style of Faust's user guide: one table update per record."""

import asyncio

import faust

from benchmarks.speed.baselines.common import decode_prediction, parse_arguments


async def main(broker, group_id, topic, progress):
    app = faust.App(group_id, broker=f"kafka://{broker}", store="memory://", web_enabled=False, topic_partitions=4)
    totals = app.Table("totals", default=lambda: (0, 0.0))

    @app.agent(app.topic(topic, value_serializer="raw"))
    async def update_totals(values):
        async for value in values:
            prediction = decode_prediction(value)
            record_count, margin_sum = totals[prediction.model]
            totals[prediction.model] = record_count + 1, margin_sum + abs(prediction.margin)
            progress[0] += 1

    await app.start()
    await app.wait_until_stopped()


asyncio.run(main(*parse_arguments()))
