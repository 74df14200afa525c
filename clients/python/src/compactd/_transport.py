"""The wrapper as a transport for `httpx2` and `httpx`, neither of which this package depends on."""

import importlib
import importlib.util
import threading
import urllib.request
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Self, cast

from ._host_request import library_of
from ._threads import run
from ._wrapper import Sidecar, Wrapper, WrapperOptions

if TYPE_CHECKING:
    from httpx2 import Request, Response


def new_client(class_name: str, transport: object) -> Any:
    """Returns a client with the defaults of OpenAI's and Anthropic's SDKs. The library's own time out in 5 seconds."""
    library = importlib.import_module(_installed_library())
    timeout = library.Timeout(600, connect=5)
    return getattr(library, class_name)(transport=transport, timeout=timeout, follow_redirects=True)


def _installed_library() -> str:
    for name in ("httpx2", "httpx"):
        if importlib.util.find_spec(name):
            return name
    raise ModuleNotFoundError("An HTTP client needs the package httpx2 or httpx, which the providers' SDKs install")


class Transport:
    """Fits each model call that a blocking client sends. Closing it leaves the server running."""

    def __init__(self, sidecar: Sidecar, options: WrapperOptions) -> None:
        self._inner = _InnerTransports("HTTPTransport", options.get("transport"))
        self._wrapper = Wrapper(sidecar, _BlockingHttp(self._inner), options)

    def handle_request(self, request: "Request") -> "Response":
        return run(self._wrapper.handle(request))

    def close(self) -> None:
        for transport in self._inner.all():
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncTransport:
    """Fits each model call that an async client sends. Closing it leaves the server running."""

    def __init__(self, sidecar: Sidecar, options: WrapperOptions) -> None:
        self._inner = _InnerTransports("AsyncHTTPTransport", options.get("transport"))
        self._wrapper = Wrapper(sidecar, _AsyncHttp(self._inner), options)

    async def handle_async_request(self, request: "Request") -> "Response":
        return await self._wrapper.handle(request)

    async def aclose(self) -> None:
        for transport in self._inner.all():
            await transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _InnerTransports:
    """The host's own transport, or else an ordinary one for each library and proxy that is used.

    A client stops following `HTTPS_PROXY` and `NO_PROXY` once it is given a transport, so that is done here.
    """

    def __init__(self, class_name: str, given: Any) -> None:
        self._class_name = class_name
        self._given = given
        self._lock = threading.Lock()
        self._proxies: dict[tuple[str, bytes], str | None] = {}
        self._made: dict[tuple[Any, str | None], Any] = {}

    def choose(self, request: "Request") -> Any:
        if self._given:
            return self._given
        library, origin = library_of(request), (request.url.scheme, request.url.netloc)
        with self._lock:
            if origin not in self._proxies:
                self._proxies[origin] = _proxy_for(request)
            proxy = self._proxies[origin]
            if (library, proxy) not in self._made:
                limits = library.Limits(max_connections=1000, max_keepalive_connections=100)
                self._made[library, proxy] = getattr(library, self._class_name)(proxy=proxy, limits=limits)
            return self._made[library, proxy]

    def all(self) -> list[Any]:
        return [self._given] if self._given else list(self._made.values())


def _proxy_for(request: "Request") -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(request.url.scheme) or proxies.get("all")
    if not proxy or any(map(urllib.request.proxy_bypass, [request.url.host, request.url.netloc.decode()])):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class _BlockingHttp:
    """These coroutines never suspend."""

    def __init__(self, inner: _InnerTransports) -> None:
        self._inner = inner

    async def read(self, request: "Request") -> bytes:
        return request.read()

    async def send(self, request: "Request") -> "Response":
        return cast("Response", self._inner.choose(request).handle_request(request))

    async def chunks(self, response: "Response") -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def load(self, response: "Response") -> None:
        response.read()

    async def close(self, response: "Response") -> None:
        response.close()


class _AsyncHttp:
    def __init__(self, inner: _InnerTransports) -> None:
        self._inner = inner

    async def read(self, request: "Request") -> bytes:
        return await request.aread()

    async def send(self, request: "Request") -> "Response":
        return cast("Response", await self._inner.choose(request).handle_async_request(request))

    def chunks(self, response: "Response") -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def load(self, response: "Response") -> None:
        await response.aread()

    async def close(self, response: "Response") -> None:
        await response.aclose()
