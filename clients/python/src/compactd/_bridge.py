"""Lets code on any event loop use a blocking server, so that one server can be behind both kinds of HTTP client."""

import asyncio
import concurrent.futures
from contextlib import AbstractContextManager, suppress
from typing import Any, cast

from . import types
from ._connection import AsyncSender, Job
from ._server import AsyncServer
from ._threads import Cancellation, Threads, run

#: How often a thread that waits for the event loop looks whether its job has been cancelled.
POLL_SECONDS = 0.05


class Bridge:
    """Makes each call on a thread, because even a write blocks when the sidecar's pipe is full."""

    def __init__(self, server: AsyncServer) -> None:
        self._server = server

    @property
    def _threads(self) -> concurrent.futures.Executor:
        return cast("Threads", self._server._runtime).callers

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        cancellation = Cancellation()

        def call() -> Any:
            with cancellation:
                return run(self._server.request(method, params))

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except asyncio.CancelledError:
            self._threads.submit(cancellation.cancel)
            raise

    def _notify(self, method: str, params: dict[str, Any]) -> None:
        with suppress(RuntimeError):  # The interpreter is shutting down.
            self._threads.submit(self._server._notify, method, params)

    def _lend(self, sender: AsyncSender) -> AbstractContextManager[str]:
        loop = asyncio.get_running_loop()

        async def wait_on_thread(params: types.SummarizerSendParams, job: Job) -> types.SummarizerSendResult:
            sending = asyncio.run_coroutine_threadsafe(sender(params, job), loop)
            while not sending.done():
                concurrent.futures.wait([sending], POLL_SECONDS)
                if job.cancelled.is_set():
                    sending.cancel()
            return sending.result()

        return self._server._lend(wait_on_thread)
