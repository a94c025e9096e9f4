"""The connections to Redis: running the script, following a failover, and naming what goes wrong."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from timeomni.errors import InvalidInput, Overloaded, Unavailable

TIMEOUT_S = 5.0  # for one call; the largest request is stored in well under this


class RedisLink:
    def __init__(self, url: str, script: bytes) -> None:
        # One immediate retry replaces a connection that a restart has broken. Every operation is safe to repeat.
        retry = Retry(NoBackoff(), 1, (exceptions.ConnectionError,))
        self._pool = BlockingConnectionPool.from_url(
            url, max_connections=32, timeout=TIMEOUT_S, socket_timeout=TIMEOUT_S, socket_connect_timeout=1, retry=retry
        )
        self.redis = Redis.from_pool(self._pool)
        self._script, self._script_name = script, hashlib.sha1(script, usedforsecurity=False).hexdigest()

    async def run_script(self, arguments: Sequence[Any], after: Sequence[Any]) -> Any:
        """`after` is a command to send ahead of it, in the same round trip."""
        command = ("EVALSHA", self._script_name, 0, *arguments)
        try:
            try:
                return await self._send([after, command] if after else [command])
            except exceptions.NoScriptError:
                return await self._send([("SCRIPT", "LOAD", self._script), command])
        except exceptions.ReadOnlyError, exceptions.MasterDownError:
            # After a failover, open connections still lead to the old primary. New ones follow the address.
            await self._pool.disconnect()
            raise

    async def _send(self, commands: list[Sequence[Any]]) -> Any:
        """The reply to the last command."""
        pipeline = self.redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return (await pipeline.execute())[-1]


def refuse_cluster(url: str) -> None:
    """For start-up. A Redis that is away just now is no reason not to start."""
    with suppress(exceptions.RedisError), redis.Redis.from_url(url, socket_timeout=1, retry=None) as client:
        if client.info("cluster").get("cluster_enabled"):
            raise InvalidInput(
                "TIMEOMNI_REDIS_URL leads to a Redis Cluster, which cannot work: one script changes a job and its "
                "queues together, and finds their keys as it runs. Use a Redis with cluster mode off."
            )


@contextmanager
def reaching() -> Iterator[None]:
    """Redis's errors as ours. Their texts are left out, since they may hold its address or a job's data."""
    try:
        yield
    except exceptions.OutOfMemoryError as error:
        raise Overloaded("Redis is out of memory. Retry after the time in Retry-After.") from error
    except exceptions.RedisError as error:
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise Unavailable(f"Redis cannot be used ({type(cause).__name__}). Retry shortly.") from error
