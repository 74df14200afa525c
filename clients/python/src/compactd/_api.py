"""The blocking API: the async classes, run on the calling thread."""

from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, cast

from . import types
from ._bridge import Bridge
from ._command import Listener, SpawnOptions
from ._connection import Job
from ._methods import ServerMethods, SessionMethods
from ._prompt import Prompt, Reply
from ._server import AsyncServer
from ._session import AsyncSession
from ._threads import Threads, run
from ._transport import AsyncTransport, Transport, new_client
from ._wrapper import WrapperOptions

if TYPE_CHECKING:
    import httpx2

P = ParamSpec("P")
T = TypeVar("T")
Inner = TypeVar("Inner", AsyncServer, AsyncSession)

Summarizer = Callable[[types.SummarizerParams, Job], str | types.SummarizerResult]
Sender = Callable[[types.SummarizerSendParams, Job], types.SummarizerSendResult]


def spawn(
    *, summarizer: Summarizer | None = None, summarizer_send: Sender | None = None, **options: Unpack[SpawnOptions]
) -> "Server":
    """Starts the sidecar. The summariser and the event listeners are called on background threads."""
    sender = _as_coroutine(summarizer_send) if summarizer_send else None
    server = AsyncServer(Threads, _as_coroutine(summarizer) if summarizer else None, sender, options)
    run(server._connect())
    return Server(server)


def _as_coroutine(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return function(*args, **kwargs)

    return call


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self._inner, *args, **kwargs))

    return call


class _Blocking(Generic[Inner]):
    def __init__(self, inner: Inner) -> None:
        self._inner: Inner = inner

    def _call(self, method: str, options: Mapping[str, Any]) -> Any:
        return run(self._inner._call(method, options))


class Session(_Blocking[AsyncSession], SessionMethods):
    """A conversation. Get one from `open`. Threads may share it."""

    append = _blocking(AsyncSession.append)
    assemble = _blocking(AsyncSession.assemble)
    fit = _blocking(AsyncSession.fit)
    reset = _blocking(AsyncSession.reset)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def opened(self) -> types.OpenResult:
        """Where the conversation stood when it was opened."""
        return self._inner.opened

    def fork(self, **options: Unpack[types.ForkOptions]) -> "Session":
        """Returns a new session that starts as this one stood after message `seq`, by default its last."""
        return Session(run(self._inner.fork(**options)))

    def call_model(
        self,
        send: Callable[[Prompt], Reply],
        *,
        attempts: int | None = None,
        max_wait: float | None = None,
        on_reset: Callable[[types.ResetResult], object] | None = None,
        **options: Unpack[types.AssembleOptions],
    ) -> Reply:
        """Assembles, sends, recovers and stores, as `AsyncSession.call_model` describes."""
        call = self._inner.call_model(
            _as_coroutine(send), attempts=attempts, max_wait=max_wait, on_reset=on_reset, **options
        )
        return run(call)


class Server(_Blocking[AsyncServer], ServerMethods):
    """A sidecar process, which is started again if it dies. Get one from `spawn`. Threads may share it."""

    request = _blocking(AsyncServer.request)
    close = _blocking(AsyncServer.close)

    @property
    def pid(self) -> int | None:
        """The process id of the running sidecar."""
        return self._inner.pid

    def on_event(self, listener: Listener) -> Callable[[], object]:
        """Passes each `session.event` to the listener, until the returned function is called."""
        return self._inner.on_event(listener)

    def http_client(self, **options: Unpack[WrapperOptions]) -> "httpx2.Client":
        """Returns an HTTP client for an SDK, which keeps each model call inside its window."""
        return cast("httpx2.Client", new_client("Client", self.transport(**options)))

    def async_http_client(self, **options: Unpack[WrapperOptions]) -> "httpx2.AsyncClient":
        """The same for an async SDK. It never blocks the event loop."""
        return cast("httpx2.AsyncClient", new_client("AsyncClient", self.async_transport(**options)))

    def transport(self, **options: Unpack[WrapperOptions]) -> Any:
        """The same as a transport, for a `Client` of `httpx2` or `httpx`."""
        return Transport(self._inner, options)

    def async_transport(self, **options: Unpack[WrapperOptions]) -> Any:
        """The same as a transport, for an `AsyncClient` of `httpx2` or `httpx`."""
        return AsyncTransport(Bridge(self._inner), options)

    def open(self, **options: Unpack[types.OpenOptions]) -> Session:
        """Creates or resumes a session. `None` unsets a stored field, and leaving it out keeps it."""
        return Session(run(self._inner.open(**options)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
