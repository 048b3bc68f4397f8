"""Kafka clients, topics and schemas, shared by the worker and the other commands."""
