"""The lower bound on a consumer's CPU time: only fetches with aiokafka, and decodes with msgspec or fastavro."""

from benchmarks.speed.baselines.common import create_decoder, parse_arguments
from benchmarks.speed.baselines.consumer import consume_topic

consume_topic(create_decoder(), *parse_arguments())
