"""What the client raises, and how it reads what a host's model call raises."""

import json
from collections.abc import Mapping
from typing import Any

from . import types
from ._prompt import Reply


class CompactdError(Exception):
    """The base of every error that the client raises."""


class BinaryNotFound(CompactdError):
    """The binary is missing or cannot be run. The message says where the client looked."""


class ProtocolMismatch(CompactdError):
    """The binary speaks another version of the protocol."""


class Closed(CompactdError):
    """The server was closed."""


class Cancelled(CompactdError):
    """A `Cancellation` ended the call."""


class SidecarDied(CompactdError):
    """The sidecar ended before it answered, and the call was unsafe to repeat or kept killing it."""

    def __init__(self, exit_code: int | None, stderr: str, *, was_sent: bool = True) -> None:
        super().__init__(f"compactd ended with exit code {exit_code}. Its stderr ends: {stderr or '(empty)'}")
        self.exit_code = exit_code
        self.stderr = stderr
        #: The call may have taken effect.
        self.was_sent = was_sent


class RpcError(CompactdError):
    """The server refused a request."""

    def __init__(self, error: Mapping[str, Any]) -> None:
        super().__init__(error["message"])
        self.code: int = error["code"]
        self.data: dict[str, Any] = error.get("data") or {}
        self.kind: types.ErrorKind | None = self.data.get("kind")


class ModelCallFailed(CompactdError):
    """A model call failed, and trying again will not help. `__cause__` is the last error that it raised."""

    def __init__(self, advice: types.RecoverResult, cause: Exception) -> None:
        following = advice.get("next")
        reason = (following and following.get("reason")) or advice["text"]
        super().__init__(f"{cause}\n{reason}")
        self.advice = advice


class ReplyNotStored(CompactdError):
    """The model answered, but the answer could not be stored. It is here, so that it need not be paid for again."""

    def __init__(self, reply: Reply, cause: Exception) -> None:
        super().__init__(f"The model's reply could not be stored: {cause}")
        self.reply = reply


class ProviderError(Exception):
    """Raise this from a model call or a summariser that uses no SDK, to pass on the provider's response."""

    def __init__(self, status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"HTTP {status}: {body}")
        self.status_code = status
        self.body = body
        self.headers = headers


def describe(error: Exception) -> types.ProviderError:
    """Reads `ProviderError`, and the errors of the OpenAI, Anthropic and Google SDKs, httpx and requests."""
    response = getattr(error, "response", None)

    def first(*names: str) -> Any:
        found = (getattr(source, name, None) for name in names for source in (error, response))
        return next((value for value in found if value is not None), None)

    status, headers = first("status_code", "code"), first("headers")
    body = getattr(error, "body", None)
    if not body or not isinstance(body, str | dict | list):
        body = _response_text(response) or f"{type(error).__name__}: {error}"
    return {
        "status": status if isinstance(status, int) and 100 <= status < 600 else None,
        "headers": {str(name): str(value) for name, value in headers.items()} if hasattr(headers, "items") else None,
        "body": body if isinstance(body, str) else json.dumps(body, default=str),
        "exception": type(error).__name__,
    }


def _response_text(response: Any) -> str | None:
    try:
        text = response.text
    except Exception:  # There is no response, or it is a stream that nobody read.
        return None
    return text if isinstance(text, str) else None
