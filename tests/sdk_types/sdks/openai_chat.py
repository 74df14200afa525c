"""What OpenAI's SDK declares for Chat Completions, and what the API demands beyond that."""

import json

from openai.types.chat import ChatCompletionMessageParam

import typed_dicts
from conversation import Sdk
from examples import openai_chat as examples
from halves import Event

LONGEST_ID = 40


def validate(messages):
    for message in messages:
        calls = message.get("tool_calls", [])
        holds_something = any(message.get(key) for key in ("tool_calls", "function_call", "audio", "refusal"))
        assert holds_something or message.get("content") is not None, "a message is empty"
        assert calls or "tool_calls" not in message, "`tool_calls` is empty"
        assert all(len(call["id"]) <= LONGEST_ID for call in calls), "an id is too long"
        for function in filter(None, [message.get("function_call"), *(call.get("function") for call in calls)]):
            assert isinstance(json.loads(function["arguments"]), dict)
    return typed_dicts.check(messages, list[ChatCompletionMessageParam])


def events(messages):
    for message in messages:
        match message["role"]:
            case "assistant":
                yield Event.REPLY_STARTS, None
                yield from ((Event.CALL, call["id"]) for call in message.get("tool_calls", []))
                if "function_call" in message:
                    yield Event.CALL, message["function_call"]["name"]
            case "tool":
                yield Event.ANSWER, message["tool_call_id"]
            case "function":
                yield Event.ANSWER, message["name"]
            case _:
                yield Event.USER_SPEAKS, None


SDK = Sdk(
    name="OpenAI Chat",
    format="openai-chat",
    model="openai/gpt-5.6",
    examples=examples.EXAMPLES,
    request=examples.request,
    answer=examples.answer,
    declared_types=lambda: typed_dicts.declared_types(ChatCompletionMessageParam),
    validate=validate,
    events=events,
)
