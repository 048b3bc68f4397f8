"""Runs a real worker as a child process of the demo."""

import asyncio
import json
import os
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from driftwire.agents.settings import VARIABLE_PREFIX
from driftwire.models.errors import DriftwireError

_METRICS_LOG_PREFIX = "Metrics are at "  # the worker logs its URL, since it listens on an ephemeral port
_LOG_TAIL_LENGTH = 3  # messages quoted if the worker exits
_SCRAPE_INTERVAL_SECONDS = 0.2


class LocalWorker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._metrics_url: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._log_tail: deque[str] = deque(maxlen=_LOG_TAIL_LENGTH)
        self._log_reader: asyncio.Future[Any] = asyncio.create_task(self._read_log())  # ends when the process exits

    async def get_metrics_url(self) -> str:
        """Wait for the worker to log its URL. Raise if it has exited."""
        await asyncio.wait([self._metrics_url, self._log_reader], return_when=asyncio.FIRST_COMPLETED)
        if self._log_reader.done():
            raise DriftwireError(f"the demo's worker stopped: {' '.join(self._log_tail)}")
        return self._metrics_url.result()

    async def wait_until_processed(self, record_count: int) -> None:
        """`record_count` is the total over all monitors."""
        async with aiohttp.ClientSession() as session:
            while await self._fetch_processed_count(session) < record_count:
                await asyncio.sleep(_SCRAPE_INTERVAL_SECONDS)

    async def _fetch_processed_count(self, session: aiohttp.ClientSession) -> float:
        try:
            async with session.get(await self.get_metrics_url()) as response:
                families = text_string_to_metric_families(await response.text())
        except aiohttp.ClientError:
            return 0  # if the worker has exited, the next call raises with the reason
        return sum(
            sample.value
            for family in families
            if family.name == "driftwire_processed_records"
            for sample in family.samples
        )

    async def _read_log(self) -> None:
        assert self._process.stderr
        async for line in self._process.stderr:
            message = json.loads(line)["message"] if line.startswith(b"{") else line.decode(errors="replace").strip()
            self._log_tail.append(message)
            if message.startswith(_METRICS_LOG_PREFIX):
                self._metrics_url.set_result(message.removeprefix(_METRICS_LOG_PREFIX))


@asynccontextmanager
async def run_local_worker(broker_address: str, database_url: str) -> AsyncIterator[LocalWorker]:
    """The worker has default settings, but stores excerpts. It ignores the user's variables and `driftwire.toml`."""
    demo_settings = {
        "BROKER": broker_address,
        "DATABASE": database_url,
        "METRICS": "127.0.0.1:0",
        "LOG_FORMAT": "json",
        "STORE_EXCERPTS": "true",
        "CONFIG": os.devnull,
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith(VARIABLE_PREFIX)}
    environment |= {VARIABLE_PREFIX + name: value for name, value in demo_settings.items()}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "driftwire.agents.cli", "worker", env=environment, stderr=asyncio.subprocess.PIPE
    )
    try:
        yield LocalWorker(process)
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()
