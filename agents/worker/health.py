"""Serves /metrics, /healthz and /readyz."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from driftwire.agents.kafka.connection import MAX_PORT
from driftwire.models.errors import DriftwireError


@asynccontextmanager
async def serve_health_endpoints(
    address: str, get_unready_reason: Callable[[], str | None], update_gauges: Callable[[], None]
) -> AsyncIterator[str]:
    """Listen on `address`, whose port may be 0, and yield the bound `host:port`."""
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and int(port) <= MAX_PORT):
        raise DriftwireError(f"DRIFTWIRE_METRICS is wrong: {address!r} is not host:port")
    host = host.strip("[]") or "127.0.0.1"

    async def handle_metrics(_: web.Request) -> web.Response:
        update_gauges()
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def handle_liveness(_: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def handle_readiness(_: web.Request) -> web.Response:
        if reason := get_unready_reason():
            return web.Response(text=f"{reason}\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        return web.Response(text="ready\n")

    app = web.Application()
    app.router.add_get("/metrics", handle_metrics)
    app.router.add_get("/healthz", handle_liveness)
    app.router.add_get("/readyz", handle_readiness)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, int(port)).start()
    except OSError as error:
        raise DriftwireError(
            f"cannot listen on {address}: {error.strerror}; give each worker its own DRIFTWIRE_METRICS, or port 0"
        ) from None
    try:
        bound_port = runner.addresses[0][1]
        is_ipv6 = ":" in host
        yield f"[{host}]:{bound_port}" if is_ipv6 else f"{host}:{bound_port}"
    finally:
        await runner.cleanup()
