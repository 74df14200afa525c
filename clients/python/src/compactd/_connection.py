"""JSON-RPC with one sidecar process, apart from how bytes move and how a caller waits."""

import itertools
import json
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from . import types
from .errors import RpcError, SidecarDied, describe

T = TypeVar("T")

log = logging.getLogger("compactd")

STDERR_BYTES = 2000
#: How long a sidecar may take to answer `initialize`, and to end once its input has.
START_SECONDS = 30.0
STOP_SECONDS = 2.0


def _as_plain_data(value: Any) -> Any:
    """Writes the message and usage objects of the SDKs, which are Pydantic models, as the SDKs would send them."""
    if hasattr(value, "model_dump"):
        local_fields = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=local_fields)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"An object of type {type(value).__name__} cannot be written as JSON")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_plain_data).encode
_decode = json.JSONDecoder().decode


class RawBody:
    """A request body on its way to `context.fit`.

    Escaping a large one as a JSON string, or only checking it, would take longer than all the rest of the call. So it
    goes into the line as it is, and the sidecar refuses the call if it is not JSON.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content

    def as_json(self) -> bytes:
        content = self._content
        can_stand_in_line = content.startswith(b"{") and b"\n" not in content and b"\r" not in content
        return content if can_stand_in_line else _encode(content.decode()).encode()


class Job:
    """One running call of the summariser."""

    def __init__(self, progress: Callable[[], None]) -> None:
        #: Call it as output arrives, to renew the server's deadline.
        self.progress = progress
        #: Set once the answer is no longer wanted. An async summariser's task is cancelled too.
        self.cancelled = threading.Event()


AsyncSummarizer = Callable[[types.SummarizerParams, Job], Awaitable[str | types.SummarizerResult]]
AsyncSender = Callable[[types.SummarizerSendParams, Job], Coroutine[Any, Any, types.SummarizerSendResult]]
#: Answers one method that the sidecar calls.
Handler = Callable[[Any, Job], Awaitable[Any]]


class Connection(ABC):
    """Calls from the host, calls to it, and the end of the process. A subclass moves the bytes."""

    pid: int

    def __init__(self, handlers: Mapping[str, Handler], on_event: Callable[[types.SessionEvent], None]) -> None:
        self.is_alive = True
        self._handlers = handlers
        self._on_event = on_event
        self._ids = itertools.count(1)
        self._jobs: dict[str, Job] = {}
        self._partial: list[bytes] = []
        self._stderr = b""
        self._exit_code: int | None = None

    @abstractmethod
    async def start(self, command: list[str], env: dict[str, str]) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Ends the process, by force if it takes too long, and waits for it."""

    @abstractmethod
    def kill(self) -> None: ...

    def abandon(self) -> None:
        """In a forked child, lets go of the parent's sidecar without disturbing it."""
        self.is_alive = False
        _abandoned.append(self)

    @abstractmethod
    def _write(self, line: bytes) -> bool:
        """Returns False if the process cannot have received the line."""

    @abstractmethod
    async def _exchange(self, call_id: int, line: bytes) -> dict[str, Any] | None:
        """Writes a request and waits for its response, which is None if the process ends first."""

    @abstractmethod
    def _deliver(self, response: dict[str, Any]) -> None: ...

    @abstractmethod
    def _start_job(self, job: Job, work: Coroutine[Any, Any, None]) -> None: ...

    def _cancel_job(self, job: Job) -> None:
        job.cancelled.set()

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        call_id = next(self._ids)
        line = _request_line(call_id, method, params)
        try:
            response = await self._exchange(call_id, line)
        except BaseException:
            self._notify("$/cancelRequest", {"id": call_id})
            raise
        if response is None:
            raise self._death()
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    def _death(self, *, was_sent: bool = True) -> SidecarDied:
        return SidecarDied(self._exit_code, self._stderr.decode(errors="replace").strip(), was_sent=was_sent)

    def _notify(self, method: str, params: dict[str, Any]) -> None:
        self._write(_line({"jsonrpc": "2.0", "method": method, "params": params}))

    def _read_stdout(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial = []
        if rest:
            self._partial.append(rest)
        for line in lines:
            try:
                self._receive(_decode(line.decode()))
            except (ValueError, LookupError, TypeError, AttributeError):
                self._read_stderr(b"\nIts stdout is not JSON-RPC: " + line[:200])
                self.kill()

    def _read_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-STDERR_BYTES:]
        log.debug("stderr: %s", chunk.decode(errors="replace").rstrip())

    def _ended(self, exit_code: int | None) -> None:
        self._exit_code, self.is_alive = exit_code, False
        for job in list(self._jobs.values()):
            self._cancel_job(job)

    def _receive(self, message: dict[str, Any]) -> None:
        method = message.get("method")
        if method is None:
            self._deliver(message)
        elif method == "session.event":
            self._on_event(message["params"])
        elif method == "$/cancelRequest":
            if job := self._jobs.get(message["params"]["id"]):
                self._cancel_job(job)
        elif method in self._handlers:
            token = message["params"]["progressToken"]
            job = self._jobs[message["id"]] = Job(lambda: self._notify("$/progress", {"token": token}))
            self._start_job(job, self._answer(self._handlers[method], message, job))
        elif "id" in message:
            error = {"code": -32601, "message": f"The host has no method {method}"}
            self._write(_line({"jsonrpc": "2.0", "id": message["id"], "error": error}))

    async def _answer(self, handler: Handler, request: dict[str, Any], job: Job) -> None:
        envelope = {"jsonrpc": "2.0", "id": request["id"]}
        try:
            result = await handler(request["params"], job)
            line = _line({**envelope, "result": {"text": result} if isinstance(result, str) else result})
        except Exception as error:
            failure = {"code": -32603, "message": f"{type(error).__name__}: {error}", "data": describe(error)}
            line = _line({**envelope, "error": failure})
        finally:
            del self._jobs[request["id"]]
        if not job.cancelled.is_set():
            self._write(line)


#: These are never collected, because asyncio's finalizers would kill the parent's sidecar and change its event loop.
_abandoned: list[Connection] = []


def release_pipe(pipe: Any) -> None:
    """A child that kept a pipe open would keep the parent's sidecar from seeing the end of its input.

    The descriptor is pointed at the null device instead of being closed, because its file object still owns the number.
    """
    if pipe and not pipe.closed:
        with open(os.devnull, "r+b") as null:
            os.dup2(null.fileno(), pipe.fileno(), inheritable=False)


class Runtime(Protocol):
    """What differs between threads and asyncio. Everything else is written once, as coroutines over this."""

    connection: type[Connection]
    #: Held while the sidecar starts or stops.
    lock: AbstractAsyncContextManager[object]

    async def sleep(self, seconds: float) -> None: ...

    def call_later(self, seconds: float, action: Callable[[], None]) -> Callable[[], None]:
        """Returns a function that calls it off."""

    def call_soon(self, action: Callable[[], None]) -> None:
        """Runs actions in order, where they cannot hold up the reading of replies."""

    async def shield(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` to its end, even if the caller is cancelled."""


def tell(listener: Callable[[T], object], news: T) -> None:
    try:
        listener(news)
    except Exception:
        log.exception("A listener failed")


def _line(message: dict[str, Any]) -> bytes:
    return (_encode(message) + "\n").encode()


def _request_line(call_id: int, method: str, params: dict[str, Any]) -> bytes:
    # The id and the method come first, so that the sidecar can find them in a line that a body has spoilt.
    envelope = {"jsonrpc": "2.0", "id": call_id, "method": method}
    body = params.get("request")
    if not isinstance(body, RawBody):
        return _line({**envelope, "params": params})
    others = {name: value for name, value in params.items() if name != "request"}
    start = _encode({**envelope, "params": others}).removesuffix("}}")
    return b"".join([start.encode(), b',"request":', body.as_json(), b"}}\n"])
