"""Converts Avro and Protobuf values to JSON, with schemas from a Confluent-compatible registry."""
