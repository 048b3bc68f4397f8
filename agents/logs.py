"""Logs to standard error, as text or as one JSON object per line."""

import json
import logging
from datetime import UTC, datetime

from driftwire.agents.settings import ServiceOptions

# Faust logs under the module name of each subclass, so its messages also come from the package of patches.
_LIBRARY_LOGGERS = ("aiokafka", "faust", "mode", "driftwire.agents.worker.faust_patches")
_TEXT_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["error"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _is_retried_kafka_error(record: logging.LogRecord) -> bool:
    """aiokafka logs an error for each attempt that it retries, and raises the errors that matter.

    asyncio logs the error of a commit that failed after the worker had stopped waiting for it.
    """
    return record.name.startswith("aiokafka") or (record.name == "asyncio" and "_do_commit_offsets" in str(record.msg))


def start_logging(options: ServiceOptions) -> None:
    """The libraries never log below `info`, where they would print credentials and records."""
    is_debug = options.log_level == "debug"
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if options.log_format == "json" else logging.Formatter(_TEXT_FORMAT))
    if not is_debug:
        handler.addFilter(lambda record: not _is_retried_kafka_error(record))
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    for logger_name in _LIBRARY_LOGGERS:
        logging.getLogger(logger_name).setLevel(logging.INFO if is_debug else logging.ERROR)
    logging.getLogger("driftwire").setLevel(options.log_level.upper())
    logging.captureWarnings(True)
