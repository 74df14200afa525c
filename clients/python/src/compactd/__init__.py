"""A client for compactd, the sidecar that keeps an LLM conversation inside its model's context window."""

from . import types
from ._aio import spawn_async
from ._api import Server, Session, spawn
from ._connection import Job
from ._prompt import Prompt, Reply
from ._server import AsyncServer
from ._session import AsyncSession
from ._threads import Cancellation
from ._wrapper import WrapperOptions
from .errors import (
    BinaryNotFound,
    Cancelled,
    Closed,
    CompactdError,
    ModelCallFailed,
    ProtocolMismatch,
    ProviderError,
    ReplyNotStored,
    RpcError,
    SidecarDied,
)

__all__ = [
    "AsyncServer",
    "AsyncSession",
    "BinaryNotFound",
    "Cancellation",
    "Cancelled",
    "Closed",
    "CompactdError",
    "Job",
    "ModelCallFailed",
    "Prompt",
    "ProtocolMismatch",
    "ProviderError",
    "Reply",
    "ReplyNotStored",
    "RpcError",
    "Server",
    "Session",
    "SidecarDied",
    "WrapperOptions",
    "spawn",
    "spawn_async",
    "types",
]
