"""The mathematics and the records: no Kafka, SQL, files or clocks."""
