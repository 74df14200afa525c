"""What OpenAI's SDK declares for the Responses API, and what the API demands beyond that."""

import json
from itertools import groupby

from openai.types.beta import BetaResponseInputItemParam
from openai.types.responses import ResponseInputItemParam

import typed_dicts
from conversation import Sdk
from examples import openai_responses as examples
from halves import Event

LONGEST_ID = 64
ALWAYS_HOSTED = ("clock_call", "multi_agent_call", "program")


def kind_of(item):
    return item.get("type") or ("message" if "role" in item else "item_reference")


def is_the_models(item):
    if kind_of(item) == "message":
        return item["role"] == "assistant"
    if kind_of(item).endswith("_output"):
        # The host's outputs in the examples have no id of their own. A hosted shell's loses its id with the reasoning.
        is_hosted = (item.get("call_id") or "").startswith("hosted_")
        return is_hosted or ("id" in item and kind_of(item) != "local_shell_call_output")
    return kind_of(item) not in (
        "mcp_approval_response",
        "compaction_trigger",
        "configuration_update",
        "additional_tools",
    )


def check_reasoning(reply):
    """In the examples, an item's id ties it to the reasoning that opens its reply, unless it starts with `plain_`."""
    assert kind_of(reply[-1]) != "reasoning", "reasoning leads to nothing"
    tied = [item["id"] for item in reply if not item.get("id", "plain_").startswith("plain_")]
    has_reasoning = any(kind_of(item) in ("reasoning", "item_reference") for item in reply)
    assert has_reasoning or not tied, f"{tied} have lost their reasoning"


def validate(items):
    for is_reply, run in groupby(items, is_the_models):
        if is_reply:
            check_reasoning(list(run))
    assert all(kind_of(item) != "compaction_trigger" for item in items[:-1]), "a compaction trigger is not last"
    for item in items:
        assert len(item.get("call_id") or "") <= LONGEST_ID, "an id is too long"
        if kind_of(item) == "function_call":
            assert isinstance(json.loads(item["arguments"]), dict)
        for block in item["content"] if kind_of(item) == "message" and isinstance(item["content"], list) else []:
            assert all(note.get("end_index", 0) <= len(block["text"]) for note in block.get("annotations", []))
    return typed_dicts.check(list(map(as_the_sdk_declares, items)), list[BetaResponseInputItemParam])


def as_the_sdk_declares(item):
    """OpenAI's guide and the AI SDK give a local shell's items other fields than this SDK's types do."""
    if kind_of(item) == "local_shell_call":
        return {"status": "completed", **item}
    if kind_of(item) == "local_shell_call_output" and "call_id" in item:
        return {"id" if key == "call_id" else key: value for key, value in item.items()}
    return item


def call_event(item):
    is_in_container = (item.get("environment") or {}).get("type") == "container_reference"
    if item.get("async") or kind_of(item) == "program":
        return Event.ASYNC_CALL
    is_hosted = kind_of(item) in ALWAYS_HOSTED or item.get("execution") == "server" or is_in_container
    return Event.SERVER_CALL if is_hosted else Event.CALL


def events(items):
    for is_reply, run in groupby(items, is_the_models):
        if is_reply:
            yield Event.REPLY_STARTS, None
        for item in run:
            yield from item_events(item)


def item_events(item):
    kind = kind_of(item)
    if program := (item.get("caller") or {}).get("caller_id"):
        yield Event.MENTION, program
    if item.get("role") == "user":
        yield Event.USER_SPEAKS, None
    elif item.get("id") == "fc_stored":
        yield Event.ASYNC_CALL, "stored"
    elif kind == "mcp_approval_request":
        yield Event.SERVER_CALL, item["id"]
    elif "approval_request_id" in item:
        yield Event.MENTION if kind == "mcp_call" else Event.ANSWER, item["approval_request_id"]
    elif kind == "local_shell_call_output":
        yield Event.ANSWER, item.get("call_id") or item["id"]
    elif "call_id" in item:
        yield Event.ANSWER if kind.endswith("_output") else call_event(item), item["call_id"] or "hosted tool search"


SDK = Sdk(
    name="OpenAI Responses",
    format="openai-responses",
    model="openai/gpt-6.3-astra",
    examples=examples.EXAMPLES,
    request=examples.request,
    answer=examples.answer,
    declared_types=lambda: typed_dicts.declared_types(ResponseInputItemParam, BetaResponseInputItemParam),
    validate=validate,
    events=events,
)
