"""What goes into a model call, and what comes out of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import types


@dataclass(slots=True)
class Prompt:
    """The next request. Its lists are its own, but the messages in them are shared: copy one before changing it."""

    #: The context fields of the request body. Add `model` and your own options.
    body: dict[str, Any]
    #: The messages in `body`, whatever their field is called.
    messages: list[Any]
    #: HTTP headers that the request needs.
    headers: dict[str, str]
    cursor: str
    tokens: types.Tokens
    budget: types.Budget
    events: list[types.Event]
    warnings: list[str]
    #: In `call_model`, after the provider refused the output allowance: ask for no more than this.
    max_output_tokens: int | None = None


@dataclass(slots=True)
class Reply:
    """What a model call gave."""

    #: Dicts, or the SDK's own objects. An empty reply stores nothing.
    messages: Sequence[Any]
    #: The provider's own usage, as a dict or as the SDK's object.
    usage: Any = None
    #: The model that answered, if not the session's.
    model: str | None = None
    #: The reply was cut short.
    aborted: bool = False
