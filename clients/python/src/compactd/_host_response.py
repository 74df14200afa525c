"""Hands a provider's response on as it arrives, and keeps what the sidecar needs to find its usage."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from ._host_request import library_of

if TYPE_CHECKING:
    from httpx2 import Response

#: Providers report usage at the start or the end of a reply, so the sidecar needs only this much of each.
KEPT_BYTES = 32 * 1024


def watched(response: "Response", on_end: Callable[[str], None] | None = None) -> "Response":
    """Returns the response with its body decompressed. When it is closed, `on_end` gets both ends of what was read."""
    library, headers = library_of(response), response.headers.copy()
    if headers.pop("content-encoding", None):
        headers.pop("content-length", None)
    body = _body_class(library)(response, on_end)
    copy = library.Response(response.status_code, headers=headers, stream=body, extensions=response.extensions)
    return cast("Response", copy)


@cache
def _body_class(library: Any) -> type:
    """A client checks that a body derives from its own library's stream classes."""
    return type("WatchedBody", (_WatchedBody, library.SyncByteStream, library.AsyncByteStream), {})


class _WatchedBody:
    def __init__(self, response: "Response", on_end: Callable[[str], None] | None) -> None:
        self._response = response
        self._on_end = on_end
        self._ends = bytearray()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._response.iter_bytes():
            self._keep(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            self._keep(chunk)
            yield chunk

    def close(self) -> None:
        self._end()
        self._response.close()

    async def aclose(self) -> None:
        self._end()
        await self._response.aclose()

    def _keep(self, chunk: bytes) -> None:
        self._ends += chunk
        del self._ends[KEPT_BYTES:-KEPT_BYTES]

    def _end(self) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end and self._ends:
            on_end(self._ends.decode(errors="replace"))
