"""The sidecar's life: starting it, starting it again, and ending it."""

import os
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from . import types
from ._command import Listener, SpawnOptions, command
from ._connection import START_SECONDS, AsyncSender, AsyncSummarizer, Connection, Handler, Job, Runtime, tell
from ._methods import AsyncServerMethods
from ._session import AsyncSession, wire_params
from ._transport import AsyncTransport, new_client
from ._wrapper import WrapperOptions
from .errors import BinaryNotFound, Closed, ProtocolMismatch, SidecarDied

if TYPE_CHECKING:
    import httpx2

#: A call gives up once this many sidecars have died on it.
MOST_DEATHS = 3


class AsyncServer(AsyncServerMethods):
    """A sidecar process, which is started again if it dies. Get one from `spawn_async`."""

    def __init__(
        self,
        runtime: type[Runtime],
        summarizer: AsyncSummarizer | None,
        sender: AsyncSender | None,
        options: SpawnOptions,
    ) -> None:
        self._runtime = runtime()
        self._capabilities = {"summarizer": summarizer is not None, "summarizerSend": sender is not None}
        self._handlers: dict[str, Handler] = {"summarizer.send": self._send_for_summarizer}
        if summarizer:
            self._handlers["summarizer.complete"] = summarizer
        #: By `summarizerId`. The host's own sender has none, and a wrapper lends one for each call.
        self._senders: dict[str | None, AsyncSender] = {None: sender} if sender else {}
        self._command = command(options)
        self._env = {**os.environ, **options.get("env", {})}
        self._listeners: dict[object, Listener] = {}
        self._connection: Connection | None = None
        self._is_closed = False
        _servers.add(self)

    @property
    def pid(self) -> int | None:
        """The process id of the running sidecar."""
        return self._connection.pid if self._connection and self._connection.is_alive else None

    def on_event(self, listener: Listener) -> Callable[[], object]:
        """Passes each `session.event` to the listener, until the returned function is called."""
        handle = object()
        self._listeners[handle] = listener
        return lambda: self._listeners.pop(handle, None)

    def async_http_client(self, **options: Unpack[WrapperOptions]) -> "httpx2.AsyncClient":
        """Returns an HTTP client for an async SDK, which keeps each model call inside its window."""
        return cast("httpx2.AsyncClient", new_client("AsyncClient", self.async_transport(**options)))

    def async_transport(self, **options: Unpack[WrapperOptions]) -> Any:
        """The same as a transport, for an `AsyncClient` of `httpx2` or `httpx`."""
        return AsyncTransport(self, options)

    async def open(self, **options: Unpack[types.OpenOptions]) -> AsyncSession:
        """Creates or resumes a session. `None` unsets a stored field, and leaving it out keeps it."""
        # With an id from the start, a repeated call cannot make a second session.
        if options.get("session_id") is None:
            options["session_id"] = str(uuid.uuid4())
        return AsyncSession(self.request, self._runtime, await self._call("session.open", options))

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        """Calls any method, with its params as on the wire."""
        deaths = 0
        while True:
            connection, was_started = self._connection, False
            try:
                if self._is_closed or not (connection and connection.is_alive):
                    connection = await self._connect()
                was_started = True
                return await connection.request(method, params)
            except SidecarDied as death:
                if self._is_closed:
                    raise Closed("The server was closed during the call") from None
                deaths += 1
                if deaths == MOST_DEATHS or (was_started and death.was_sent and not _is_repeatable(method, params)):
                    raise

    async def close(self) -> None:
        """Ends the sidecar and waits for it. Calls in flight get two seconds to finish."""
        self._is_closed = True
        async with self._runtime.lock:
            if self._connection:
                await self._connection.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: str, options: Mapping[str, Any]) -> Any:
        return await self.request(method, wire_params(options))

    def _notify(self, method: str, params: dict[str, Any]) -> None:
        """Calls a method without waiting for it, unless that would need a new sidecar."""
        if connection := self._connection:
            connection._notify(method, params)

    @contextmanager
    def _lend(self, sender: AsyncSender) -> Iterator[str]:
        """Gives a `summarizerId`, under which the sender answers until the block ends."""
        summarizer_id = os.urandom(8).hex()
        self._senders[summarizer_id] = sender
        try:
            yield summarizer_id
        finally:
            del self._senders[summarizer_id]

    async def _send_for_summarizer(self, params: types.SummarizerSendParams, job: Job) -> types.SummarizerSendResult:
        sender = self._senders.get(params.get("summarizerId"))
        if sender is None:
            raise LookupError("The request that lent its model has ended")
        return await sender(params, job)

    async def _connect(self) -> Connection:
        async with self._runtime.lock:
            if self._is_closed:
                raise Closed("The server is closed")
            if not (self._connection and self._connection.is_alive):
                self._connection = await self._start()
            return self._connection

    async def _start(self) -> Connection:
        connection = self._runtime.connection(self._handlers, self._emit)
        try:
            await connection.start(self._command, self._env)
        except OSError as error:
            raise BinaryNotFound(f"{self._command[0]} cannot be run: {error}") from error
        call_off = self._runtime.call_later(START_SECONDS, connection.kill)
        try:
            hello = {"clientInfo": {"name": "python"}, "capabilities": self._capabilities}
            version = (await connection.request("initialize", hello)).get("protocolVersion")
            if version != types.PROTOCOL_VERSION:
                ours = types.PROTOCOL_VERSION
                raise ProtocolMismatch(f"{self._command[0]} speaks protocol {version}, and this client speaks {ours}")
        except BaseException:
            await connection.stop()
            raise
        finally:
            call_off()
        return connection

    def _leave_parents_sidecar(self) -> None:
        """Runs in a forked child, whose next call then starts a sidecar of its own."""
        if self._connection:
            self._connection.abandon()
        self._connection = None
        # The runtime's threads did not survive the fork, and one of them may have held its lock.
        self._runtime = type(self._runtime)()

    def _emit(self, event: types.SessionEvent) -> None:
        for listener in list(self._listeners.values()):
            self._runtime.call_soon(partial(tell, listener, event))


_servers: weakref.WeakSet[AsyncServer] = weakref.WeakSet()


def _after_fork() -> None:
    for server in _servers:
        server._leave_parents_sidecar()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _is_repeatable(method: str, params: dict[str, Any]) -> bool:
    if method == "context.assemble" and params.get("append"):
        return _is_repeatable("session.append", params["append"])
    needs = {"session.append": "key", "session.open": "sessionId"}.get(method)
    return method in types.REPEATABLE and (needs is None or params.get(needs) is not None)
