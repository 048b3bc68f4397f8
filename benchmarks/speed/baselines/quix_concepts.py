"""Quix Streams' stateful dataframe, with each concept's co-occurrence counts in durable state. It scores nothing."""

from collections import Counter

from benchmarks.speed.baselines.common import DOCUMENTS_PER_BIN, decode_document, parse_arguments
from benchmarks.speed.baselines.quix import MsgspecDeserializer, create_application

broker, group_id, topic, progress = parse_arguments()


def count_cooccurrences(document, state):
    """The message key is the corpus, so `state` holds every concept without repartitioning."""
    for concept in document.concepts:
        neighbours = Counter(state.get(concept))
        neighbours.update(document.concepts)
        # Resetting after each bin keeps stored values small, which is much faster than cumulative counts.
        state.set(concept, neighbours if neighbours[concept] < DOCUMENTS_PER_BIN else {})
    progress[0] += 1


app = create_application(broker, group_id)
frame = app.dataframe(app.topic(topic, value_deserializer=MsgspecDeserializer(decode_document)))
frame.update(count_cooccurrences, stateful=True)
app.run()
