"""What the tests need to know about an SDK and its examples."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Step:
    """The messages of one `session.append`: a whole reply of the model, or what the host adds between two."""

    is_reply: bool
    messages: list
    #: It changes the provider's tools or options, so no compaction may remove it.
    changes_state: bool = False


@dataclass
class Sdk:
    name: str
    format: str
    #: A model that keeps its earlier reasoning in the prompt, so that each message adds to the count.
    model: str
    #: Each example, by its name, is a list of steps that follows a request of the user.
    examples: dict[str, list[Step]]
    #: These two make a step of plain text.
    request: Callable[[str], Step]
    answer: Callable[[str], Step]
    #: The names of all the types that the SDK declares for messages.
    declared_types: Callable[[], set[str]]
    #: Returns the names of the types in a list of messages. Fails if the SDK or its provider would refuse the list.
    validate: Callable[[list], set[str]]
    #: Reads a list of messages into the events of `halves.py`.
    events: Callable[[list], list]


def messages_of(steps):
    return [message for step in steps for message in step.messages]
