"""Every use of Faust's private APIs, and the worker's own uses of aiokafka's. Those of all clients are in `kafka`.

A test fails when an upgrade changes one of them.

- `fetcher`: record batches stay undecoded until an agent iterates them.
- `consumer_thread`: one Faust event is a partition's whole fetch, since an event costs far more than a record.
- `consumer`: an offset is committed only once an agent has marked it as committable.
- `metadata`: an input topic can be recreated, with any number of partitions.
- `table`: recovery gives text keys, and starts at once.
- `app`: `create_patched_app` returns an app that uses them. Importing this package changes neither library.
"""
