"""Limits on a record's size. Unless a comment gives its origin, each was chosen by hand, well above real use."""

MAX_RECORD_BYTES = 2**20  # Kafka's default limit
MAX_NESTING_DEPTH = 200
MAX_TAG_COUNT = 1000
MAX_ROW_COUNT = 10_000  # in one batched response
MAX_ROWS_TEXT_LENGTH = 1_500_000  # characters in those rows, each of which repeats the id and the names
MAX_NAME_LENGTH = 256
MAX_ID_LENGTH = 1024
MAX_TITLE_LENGTH = 2048  # a longer title is truncated and a longer URL dropped, since no detector uses them
MAX_TEXT_LENGTH = 8192  # characters of a prediction's `text`; a longer one is truncated
MIN_DIMENSION_COUNT, MAX_DIMENSION_COUNT = 8, 4096  # of an embedding
MAX_MAGNITUDE = 1e50  # so that sums of squares stay finite
