"""Checks that the two halves of each pair are together. Each SDK reads its messages into these events."""

from enum import Enum, auto


class Event(Enum):
    #: The host has to answer this call before anything else is said.
    CALL = auto()
    #: This has to be answered before the user speaks again.
    SERVER_CALL = auto()
    #: This may be answered at any later time.
    ASYNC_CALL = auto()
    ANSWER = auto()
    #: A result that says that its call is still running.
    PROGRESS = auto()
    #: This names an earlier call, and does not answer it.
    MENTION = auto()
    USER_SPEAKS = auto()
    REPLY_STARTS = auto()


def check_halves(events):
    """Takes pairs of an event and a call's id. Returns the ids of the calls that are rightly still open."""
    called, open_calls = set(), {}

    def assert_answered(*kinds):
        overdue = [key for key, kind in open_calls.items() if kind in kinds]
        assert not overdue, f"no answer to {overdue}"

    for event, key in events:
        match event:
            case Event.CALL | Event.SERVER_CALL | Event.ASYNC_CALL:
                called.add(key)
                open_calls[key] = event
            case Event.ANSWER:
                assert open_calls.pop(key, None), f"an answer to {key}, which is no open call"
            case Event.PROGRESS:
                assert key in open_calls, f"progress of {key}, which is no open call"
                open_calls[key] = Event.ASYNC_CALL
            case Event.MENTION:
                assert key in called, f"a mention of {key}, which is not in the prompt"
            case Event.USER_SPEAKS:
                assert_answered(Event.CALL, Event.SERVER_CALL)
            case Event.REPLY_STARTS:
                assert_answered(Event.CALL)
    assert_answered(Event.CALL)
    return set(open_calls)


def answered(events):
    return {key for event, key in events if event == Event.ANSWER}
