"""Faust tables with text keys, which start without a delay."""

import faust
from faust.tables import TableManager


class TextKeyTable(faust.Table[str, bytes]):
    def _to_key(self, k: bytes | str) -> str:
        """Recovery reads keys as bytes."""
        return k.decode() if isinstance(k, bytes) else k


class ImmediateTableManager(TableManager):
    async def on_start(self) -> None:
        """Skip Faust's one-second wait for more tables, since the worker defines all of them before it starts."""
        await self._update_channels()
        await self.recovery.start()
