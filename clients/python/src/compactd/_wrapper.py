"""What happens to one HTTP request: fit it, send it, and send a smaller one if the provider refuses it."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, cast

from . import types
from ._connection import AsyncSender, Job, RawBody, log, tell
from ._host_request import changed, hide_credentials, may_be_changed, public_url
from ._host_response import watched
from .errors import Cancelled, CompactdError, RpcError

if TYPE_CHECKING:
    from httpx2 import Request, Response

#: URLs and warnings may hold ids, so there is no end to the different ones.
MOST_REMEMBERED = 1000


class WrapperOptions(TypedDict, total=False):
    #: The provider's name, for a URL that does not tell it, such as a gateway's.
    provider: str
    #: The model's window in tokens, for a model that compactd does not know.
    context_window: int
    #: A tenant or a user. Conversations in different scopes share nothing.
    scope: str
    #: Settings for these conversations, keyed as in the config file.
    settings: dict[str, Any]
    #: Lets the request's own model and credentials write summaries, which you pay for. By default nothing is spent.
    summarize: bool
    #: Told of each compaction, and of whatever else changes a request.
    on_event: Callable[[types.Event], object]
    #: Told of each warning. Without it, each different warning is logged once, which by default goes to stderr.
    on_warning: Callable[[str], object]
    #: The transport that sends the requests. By default an ordinary one, which follows the environment's proxies.
    transport: Any


class Sidecar(Protocol):
    """What a wrapper needs of a server."""

    async def request(self, method: str, params: dict[str, Any]) -> Any: ...

    def _notify(self, method: str, params: dict[str, Any]) -> None: ...

    def _lend(self, sender: AsyncSender) -> AbstractContextManager[str]: ...


class Http(Protocol):
    """What differs between a blocking and an async HTTP client."""

    async def read(self, request: "Request") -> bytes: ...

    async def send(self, request: "Request") -> "Response": ...

    def chunks(self, response: "Response") -> AsyncIterator[bytes]: ...

    async def load(self, response: "Response") -> None: ...

    async def close(self, response: "Response") -> None: ...


class Wrapper:
    def __init__(self, sidecar: Sidecar, http: Http, options: WrapperOptions) -> None:
        if unknown := options.keys() - WrapperOptions.__optional_keys__:
            raise TypeError(f"There is no option {min(unknown)!r}")
        self._sidecar = sidecar
        self._http = http
        self._options = options
        self._is_model_url: dict[str, bool] = {}
        self._logged: set[str] = set()

    async def handle(self, request: "Request") -> "Response":
        fitted = await self._fit_if_possible(request)
        if fitted is None:
            return await self._http.send(request)
        is_resend = False
        while True:
            outgoing = changed(request, fitted.get("request"), fitted["headers"], is_resend=is_resend)
            response = await self._http.send(outgoing)
            if response.is_success and "sessionId" in fitted:
                return watched(response, partial(self._report_usage, fitted))
            # Rate limits and the provider's own failures are left to the SDK, which has retries for them.
            if not response.is_client_error or response.status_code == 429:
                return response
            fitted, is_resend = await self._fit_after_refusal(request, response), True
            if fitted is None:
                return watched(response)

    async def _fit_if_possible(self, request: "Request") -> types.FitResult | None:
        try:
            if may_be_changed(request) and await self._is_model_call(public_url(request)):
                return await self._fit(request)
        except Cancelled:
            raise
        except CompactdError as error:
            self._warn(f"The request goes out as it is. {error}")
        except UnicodeDecodeError:
            self._warn("The request goes out as it is. Its body is compressed, or is not UTF-8.")
        return None

    async def _fit_after_refusal(self, request: "Request", response: "Response") -> types.FitResult | None:
        try:
            await self._http.load(response)
        finally:
            await self._http.close(response)
        try:
            return await self._fit(
                request, {"status": response.status_code, "body": hide_credentials(request, response.text)}
            )
        except Cancelled:
            raise
        except CompactdError as error:
            if not _is_unrelated_refusal(error):
                self._warn(str(error))
        return None

    async def _is_model_call(self, url: str) -> bool:
        answer = self._is_model_url.get(url)
        if answer is None:
            route = await self._sidecar.request("context.route", {"url": url})
            if len(self._is_model_url) >= MOST_REMEMBERED:
                self._is_model_url.clear()
            answer = self._is_model_url[url] = route.get("format") is not None
        return answer

    async def _fit(self, request: "Request", error: types.ProviderError | None = None) -> types.FitResult:
        options, beta = self._options, request.headers.get("anthropic-beta")
        # Every param is given, if only as null. The body is not checked, so text after its closing brace could
        # otherwise add a param, such as another scope. The sidecar refuses a param that comes twice.
        params: dict[str, Any] = {
            "format": None,
            "model": None,
            "summarizerId": None,
            "nowMs": None,
            "url": public_url(request),
            "provider": options.get("provider"),
            "contextWindow": options.get("context_window"),
            "scope": options.get("scope"),
            "settings": options.get("settings"),
            "headers": {"anthropic-beta": beta} if beta else None,
            "error": error,
            "asText": True,
            "request": RawBody(await self._http.read(request)),
        }
        if options.get("summarize"):
            with self._sidecar._lend(partial(self._send_for_summarizer, request)) as params["summarizerId"]:
                fitted = await self._sidecar.request("context.fit", params)
        else:
            fitted = await self._sidecar.request("context.fit", params)
        if on_event := options.get("on_event"):
            for event in fitted["events"]:
                tell(on_event, event)
        for warning in fitted["warnings"]:
            self._warn(warning)
        return cast("types.FitResult", fitted)

    async def _send_for_summarizer(
        self, request: "Request", params: types.SummarizerSendParams, job: Job
    ) -> types.SummarizerSendResult:
        outgoing = changed(request, json.dumps(params["request"]), params.get("headers") or {}, is_resend=True)
        try:
            response = await self._http.send(outgoing)
            body = await self._read_with_progress(response, job)
        except Exception as error:
            raise ConnectionError(hide_credentials(request, f"{type(error).__name__}: {error}")) from None
        return {"status": response.status_code, "body": hide_credentials(request, body)}

    async def _read_with_progress(self, response: "Response", job: Job) -> str:
        body = bytearray()
        try:
            async for chunk in self._http.chunks(response):
                if job.cancelled.is_set():
                    break
                body += chunk
                job.progress()
        finally:
            await self._http.close(response)
        return body.decode(errors="replace")

    def _report_usage(self, fitted: types.FitResult, text: str) -> None:
        """Nobody waits for this. If it is lost, the next count is only an estimate."""
        params = {"sessionId": fitted["sessionId"], "cursor": fitted["cursor"], "response": text}
        self._sidecar._notify("session.usage", params)

    def _warn(self, text: str) -> None:
        if on_warning := self._options.get("on_warning"):
            tell(on_warning, text)
        elif text not in self._logged:
            if len(self._logged) >= MOST_REMEMBERED:
                self._logged.clear()
            self._logged.add(text)
            log.warning("compactd: %s", text)


def _is_unrelated_refusal(error: CompactdError) -> bool:
    """A refusal that has nothing to do with the prompt, such as of a wrong key, speaks for itself."""
    return isinstance(error, RpcError) and error.kind == "providerRefused" and "advice" not in error.data
