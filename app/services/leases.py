"""Read-your-writes on every replica, with no message bus.

A serving process trusts what it read for a short lease, and a writer waits that lease out before
it answers. A lease starts before the read that it covers. It is no setting, since all processes
must agree on it.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from cachetools import LRUCache

from app.errors import Unavailable

LEASE_SECONDS = 0.05
# How long to wait for the database before serving what is known, flagged as stale.
PATIENCE_SECONDS = 2.0
MOST_LEASES = 20_000

Value = TypeVar("Value")


def outlast_leases() -> None:
    """Call after a commit: once this returns, no process still trusts what it read before."""
    time.sleep(LEASE_SECONDS)


@dataclass(frozen=True, slots=True)
class Lease(Generic[Value]):
    value: Value
    started: float
    stale: bool = False


class Leases(Generic[Value]):
    """Leased values by name. For one event loop; `read` runs in a thread, once for all who wait."""

    def __init__(self, read: Callable[[str], Value], stale_seconds: float) -> None:
        self._read = read
        self._stale_seconds = stale_seconds
        self._leases: LRUCache[str, Lease[Value]] = LRUCache(MOST_LEASES)
        self._renewals: dict[str, asyncio.Task[Lease[Value]]] = {}
        self._database_is_down = False

    async def get(self, name: str) -> Lease[Value]:
        asked = time.monotonic()
        try:
            lease = self._leases[name]
        except KeyError:
            lease = await self._renewed(name, math.inf)
        while lease.started + LEASE_SECONDS <= asked:
            may_be_stale = asked < lease.started + self._stale_seconds
            patience = LEASE_SECONDS if self._database_is_down else PATIENCE_SECONDS
            try:
                lease = await self._renewed(name, patience if may_be_stale else math.inf)
            except (Unavailable, TimeoutError):
                if not may_be_stale:
                    raise
                self._database_is_down = True
                return Lease(lease.value, lease.started, stale=True)
        return lease

    async def _renewed(self, name: str, patience: float) -> Lease[Value]:
        renewal = self._renewals.get(name)
        if renewal is None:
            renewal = self._renewals[name] = asyncio.create_task(self._renew(name))
            # Those who waited may have given up; their error is then no news for the log.
            renewal.add_done_callback(lambda done: done.cancelled() or done.exception())
        async with asyncio.timeout(None if patience == math.inf else patience):
            return await asyncio.shield(renewal)

    async def _renew(self, name: str) -> Lease[Value]:
        started = time.monotonic()
        try:
            lease = self._leases[name] = Lease(await asyncio.to_thread(self._read, name), started)
        finally:
            del self._renewals[name]
        self._database_is_down = False
        return lease
