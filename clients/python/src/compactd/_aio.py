"""The asyncio runtime."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar, Unpack, cast

from ._command import SpawnOptions
from ._connection import STOP_SECONDS, AsyncSender, AsyncSummarizer, Connection, Job, release_pipe
from ._server import AsyncServer

T = TypeVar("T")


async def spawn_async(
    *,
    summarizer: AsyncSummarizer | None = None,
    summarizer_send: AsyncSender | None = None,
    **options: Unpack[SpawnOptions],
) -> AsyncServer:
    """Starts the sidecar for use with asyncio. Cancelling a task cancels the request that it waits for."""
    server = AsyncServer(Asyncio, summarizer, summarizer_send, options)
    await server._connect()
    return server


class AsyncioConnection(Connection, asyncio.SubprocessProtocol):
    async def start(self, command: list[str], env: dict[str, str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._responses: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._tasks: dict[Job, asyncio.Task[None]] = {}
        self._gone = asyncio.Event()
        await self._loop.subprocess_exec(lambda: self, *command, env=env, start_new_session=True)

    async def stop(self) -> None:
        self._stdin.close()
        deadline = self._loop.call_later(STOP_SECONDS, self.kill)
        await self._gone.wait()
        deadline.cancel()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._transport.kill()

    def abandon(self) -> None:
        super().abandon()
        for number in range(3):
            if pipe := self._transport.get_pipe_transport(number):
                release_pipe(pipe.get_extra_info("pipe"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.SubprocessTransport", transport)
        self._stdin = cast("asyncio.WriteTransport", self._transport.get_pipe_transport(0))
        self.pid = self._transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._read_stdout if fd == 1 else self._read_stderr)(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended(self._transport.get_returncode())
        self._transport.close()
        self._gone.set()
        for response in self._responses.values():
            if not response.done():
                response.set_result(None)

    def _write(self, line: bytes) -> bool:
        if not self._stdin.is_closing():
            self._stdin.write(line)
        return not self._stdin.is_closing()

    async def _exchange(self, call_id: int, line: bytes) -> dict[str, Any] | None:
        if not self._write(line):
            await self.stop()
            raise self._death(was_sent=False)
        self._responses[call_id] = self._loop.create_future()
        try:
            return await self._responses[call_id]
        finally:
            del self._responses[call_id]

    def _deliver(self, response: dict[str, Any]) -> None:
        waiter = self._responses.get(response["id"])
        if waiter and not waiter.done():
            waiter.set_result(response)

    def _start_job(self, job: Job, work: Coroutine[Any, Any, None]) -> None:
        task = self._tasks[job] = self._loop.create_task(work)
        task.add_done_callback(lambda _: self._tasks.pop(job))

    def _cancel_job(self, job: Job) -> None:
        super()._cancel_job(job)
        # Later, so that the task has begun and will clean up after itself.
        self._loop.call_soon(self._tasks[job].cancel)


class Asyncio:
    connection: type[Connection] = AsyncioConnection

    def __init__(self) -> None:
        self.lock: AbstractAsyncContextManager[object] = asyncio.Lock()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def call_later(self, seconds: float, action: Callable[[], None]) -> Callable[[], None]:
        return asyncio.get_running_loop().call_later(seconds, action).cancel

    def call_soon(self, action: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_soon(action)

    async def shield(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.shield(work)
