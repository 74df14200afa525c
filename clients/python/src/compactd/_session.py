"""One conversation: its prompt, kept from deltas, and the loop around a model call."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Unpack, cast

from . import types
from ._connection import Runtime
from ._methods import AsyncSessionMethods
from ._prompt import Prompt, Reply
from .errors import CompactdError, ModelCallFailed, ReplyNotStored, describe


class _Held(NamedTuple):
    """The last prompt. It is replaced and never changed, so concurrent calls each apply a delta to their own base."""

    cursor: str | None
    messages: list[Any]
    request: dict[str, Any]
    headers: dict[str, str]


class AsyncSession(AsyncSessionMethods):
    """A conversation. Get one from `open`."""

    def __init__(
        self, request: Callable[[str, dict[str, Any]], Awaitable[Any]], runtime: Runtime, opened: types.OpenResult
    ) -> None:
        self.id = opened["sessionId"]
        #: Where the conversation stood when it was opened.
        self.opened = opened
        self._request = request
        self._runtime = runtime
        self._held = _Held(None, [], {}, {})

    async def append(self, messages: Sequence[Any], **options: Unpack[types.AppendOptions]) -> types.AppendResult:
        """Stores messages, all or none. `usage` is taken to be about this session's last prompt."""
        params = self._ready_to_append({"messages": messages, **wire_params(options)})
        return cast("types.AppendResult", await self._request("session.append", {"sessionId": self.id, **params}))

    async def assemble(self, **options: Unpack[types.AssembleOptions]) -> Prompt:
        """Returns the next prompt, after making room if it is needed. `append` stores messages first, in one step."""
        base = self._held
        params = {"sessionId": self.id, **wire_params(options), "since": base.cursor}
        if append := options.get("append"):
            params["append"] = self._ready_to_append(append)
        delta = await self._request("context.assemble", params)
        messages = base.messages[: delta["keep"]]
        messages += delta["messages"]
        request, headers = delta.get("request", base.request), delta.get("headers", base.headers)
        self._held = _Held(delta["cursor"], messages, request, headers)
        messages = messages.copy()
        body = {name: value.copy() if isinstance(value, list) else value for name, value in request.items()}
        body[delta["field"]] = messages
        facts = (delta["cursor"], delta["tokens"], delta["budget"], delta["events"], delta["warnings"])
        return Prompt(body, messages, headers.copy(), *facts)

    async def fit(self, messages: Sequence[Any], usage: Any = None, **options: Unpack[types.AssembleOptions]) -> Prompt:
        """For a host that keeps its own history: takes all of it, and returns a prompt that fits."""
        options["sync"] = {"messages": _listed(messages), "usage": usage}
        return await self.assemble(**options)

    async def call_model(
        self,
        send: Callable[[Prompt], Awaitable[Reply]],
        *,
        attempts: int | None = None,
        max_wait: float | None = None,
        on_reset: Callable[[types.ResetResult], object] | None = None,
        **options: Unpack[types.AssembleOptions],
    ) -> Reply:
        """Assembles a prompt, passes it to `send`, and stores the reply. If `send` raises, follows the server's advice.

        `attempts` bounds the calls of `send`, and `max_wait` the seconds between two. With `max_wait=0`, only an
        overflow is tried again. With `on_reset`, advice to reset is followed too, once. The session then has a new id,
        for the callback to save.
        """
        retries: types.Retries = {
            "maxAttempts": attempts,
            "maxWaitMs": None if max_wait is None else round(max_wait * 1000),
            "mayReset": on_reset is not None,
        }
        max_output_tokens, model = None, options.get("model")
        while True:
            prompt = await self.assemble(**options)
            # A later attempt must not store these again, least of all in the session that follows a reset.
            options.pop("append", None)
            options.pop("sync", None)
            prompt.max_output_tokens = max_output_tokens
            try:
                reply = await send(prompt)
                break
            except CompactdError:
                raise
            except Exception as failure:
                advice = await self.context_recover(error=describe(failure), model=model, retries=retries)
                following = cast("types.Next", advice["next"])
                if following["step"] == "rethrow":
                    raise
                if following["step"] == "giveUp":
                    raise ModelCallFailed(advice, failure) from failure
            retries["state"] = following["state"]
            max_output_tokens = advice.get("maxOutputTokens", max_output_tokens)
            await self._runtime.sleep(following["waitMs"] / 1000)
            if following["step"] == "reset" and on_reset:
                on_reset(await self.reset())
        # The reply is paid for, so it is stored even if the caller has given up.
        await self._runtime.shield(self._store(reply, prompt, model))
        return reply

    async def reset(self, **options: Unpack[types.ResetOptions]) -> types.ResetResult:
        """Goes on in a new session, with a handoff note. `id` changes, and the old session stays whole."""
        result: types.ResetResult = await self._call("session.reset", options)
        self.id = result["sessionId"]
        return result

    async def fork(self, **options: Unpack[types.ForkOptions]) -> "AsyncSession":
        """Returns a new session that starts as this one stood after message `seq`, by default its last."""
        forked: types.ForkResult = await self._call("session.fork", options)
        opened = await self._request("session.open", {"sessionId": forked["sessionId"]})
        return AsyncSession(self._request, self._runtime, opened)

    def _ready_to_append(self, given: Mapping[str, Any]) -> dict[str, Any]:
        params = {**given, "messages": _listed(given["messages"])}
        if params.get("key") is None:
            # A counter would give the same keys in a forked child, whose messages would then be taken for repeats.
            params["key"] = os.urandom(12).hex()
        if params.get("usage") is not None:
            params.setdefault("cursor", self._held.cursor)
        return params

    async def _store(self, reply: Reply, prompt: Prompt, model: str | None) -> None:
        try:
            if messages := _listed(reply.messages):
                await self.append(
                    messages, usage=reply.usage, cursor=prompt.cursor, model=reply.model or model, aborted=reply.aborted
                )
        except Exception as error:
            raise ReplyNotStored(reply, error) from error

    async def _call(self, method: str, options: Mapping[str, Any]) -> Any:
        return await self._request(method, {"sessionId": self.id, **wire_params(options)})


def wire_params(options: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(map(_wire_name, options), options.values(), strict=True)) if options else {}


@cache
def _wire_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _listed(messages: Sequence[Any]) -> list[Any]:
    if isinstance(messages, list):
        return messages
    if isinstance(messages, str | Mapping) or hasattr(messages, "model_dump"):
        raise TypeError("messages must be a list of messages")
    return list(messages)
