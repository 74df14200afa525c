"""What Anthropic's SDK declares for the Messages API, and what the API demands beyond that."""

import base64
import re
from itertools import pairwise

from anthropic.types import MessageParam
from anthropic.types.beta import BetaMessageParam

import typed_dicts
from conversation import Sdk
from examples import anthropic_messages as examples
from halves import Event


def blocks_of(message):
    content = message.get("content", [])
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def objects_in(value):
    """Every object at any depth, in the order of the prompt."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else []:
        yield from objects_in(inner)


def check_roles(messages):
    # A system message that only sets options may stand anywhere.
    roles = [message["role"] for message in messages if blocks_of(message) or "output_config" not in message]
    assert roles[0] == "user", "the prompt does not open with the user"
    for earlier, later in pairwise(roles):
        assert (earlier, later) not in [("assistant", "system"), ("system", "user")], f"{later} follows {earlier}"


def check_citations(messages):
    """The API looks up what each citation points at, and refuses the request if that is not there."""
    documents, search_results, pages = [], [], []
    for node in objects_in(messages):
        match node.get("type"):
            case "document":
                documents.append(node["source"])
            case "search_result":
                search_results.append(node)
            case "web_search_result":
                pages.append(node["url"])
            case "web_search_result_location":
                assert node["url"] in pages, "a cited web page is gone"
            case "search_result_location":
                assert node["search_result_index"] < len(search_results), "a cited search result is gone"
            case "char_location" | "page_location" | "content_block_location":
                assert node["document_index"] < len(documents), "a cited document is gone"
                source_type = {"char_location": "text", "page_location": "base64"}.get(node["type"], "content")
                assert documents[node["document_index"]]["type"] == source_type, "a citation names another document"


def validate(messages):
    names = typed_dicts.check(messages, list[MessageParam | BetaMessageParam])
    check_roles(messages)
    check_citations(messages)
    for message in messages:
        assert blocks_of(message) or "output_config" in message, "a message is empty"
    for node in objects_in(messages):
        if node.get("type") == "text" and "text" in node:
            assert node["text"].strip(), "a text is blank"
        elif node.get("type") == "tool_use":
            assert re.fullmatch(r"[\w-]+", node["id"]), "an id is ill-formed"
        elif "tool_name" in node:
            assert re.fullmatch(r"[\w-]+", node["tool_name"]), "a reference names no tool"
        elif node.get("type") == "base64":
            base64.b64decode(node["data"], validate=True)
        elif node.get("file_type") in ("image", "pdf"):
            base64.b64decode(node["content"], validate=True)
    return names


def events(messages):
    for previous, message in pairwise([{"role": None}, *messages]):
        if message["role"] == "assistant" and previous["role"] != "assistant":
            yield Event.REPLY_STARTS, None
        for block in blocks_of(message):
            if program := block.get("caller", {}).get("tool_id"):
                yield Event.MENTION, program
            if block["type"].endswith("tool_use"):
                yield Event.CALL if block["type"] == "tool_use" else Event.SERVER_CALL, block["id"]
            elif "tool_use_id" in block:
                yield Event.PROGRESS if block.get("status") == "running" else Event.ANSWER, block["tool_use_id"]
            elif message["role"] == "user":
                yield Event.USER_SPEAKS, None


SDK = Sdk(
    name="Anthropic",
    format="anthropic",
    model="anthropic/claude-opus-5-5",
    examples=examples.EXAMPLES,
    request=examples.request,
    answer=examples.answer,
    declared_types=lambda: typed_dicts.declared_types(MessageParam, BetaMessageParam),
    validate=validate,
    events=events,
)
