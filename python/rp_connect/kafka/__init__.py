"""Kafka producers and consumers, plain and Avro, for any Python program."""
