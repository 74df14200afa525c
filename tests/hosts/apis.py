"""How each API of the mock provider reads a request, what it refuses in which words, and how it writes a reply."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

#: Fields that a provider does not bill as text.
NOT_TEXT = {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "cache_control", "signature"}


class Refused(Exception):
    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


@dataclass
class Call:
    id: str
    name: str
    arguments: Json


@dataclass
class Prompt:
    system: str
    tools: str
    messages: list[str]
    calls: list[Call]
    allowance: int

    @property
    def text(self) -> str:
        return "\n".join([self.system, self.tools, *self.messages])


@dataclass
class Reply:
    text: str
    call: Call | None
    input_tokens: int
    output_tokens: int


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif isinstance(value, dict):
        yield from strings([item for name, item in value.items() if name not in NOT_TEXT])


def text_of(value: Any) -> str:
    return "\n".join(strings(value))


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def named_events(events: list[Json]) -> list[str]:
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def require(body: Json, *names: str) -> None:
    for name in names:
        if not body.get(name):
            raise Refused(f"Missing required parameter: '{name}'.")


class Api(ABC):
    """The defaults are OpenAI's."""

    format: str
    call_prefix = "call"
    #: Whether the output allowance has to fit in the window too.
    counts_allowance = False

    def check_key(self, headers: dict[str, str], key: str) -> None:
        if headers.get("authorization") != f"Bearer {key}":
            raise Refused("Incorrect API key provided.", 401, "invalid_api_key")

    def error(self, refused: Refused) -> Json:
        error = {"message": str(refused), "type": "invalid_request_error", "param": None, "code": refused.code}
        return {"error": error}

    @abstractmethod
    def read(self, body: Json) -> Prompt:
        """Raises `Refused` if the request is not valid."""

    @abstractmethod
    def overflow(self, tokens: int, allowance: int, window: int) -> Refused: ...

    @abstractmethod
    def whole(self, body: Json, reply: Reply) -> Json: ...

    @abstractmethod
    def stream(self, body: Json, reply: Reply) -> list[str]: ...


class Chat(Api):
    format = "openai-chat"
    counts_allowance = True

    def read(self, body: Json) -> Prompt:
        require(body, "model", "messages")
        calls: list[Call] = []
        unanswered: list[str] = []
        messages: list[Json] = [*body["messages"], {"role": "end"}]
        for message in messages:
            if message["role"] == "tool":
                if message["tool_call_id"] not in unanswered:
                    raise Refused(
                        "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
                        "with 'tool_calls'."
                    )
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                raise Refused(
                    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                    f"'tool_call_id'. The following tool_call_ids did not have response messages: {unanswered[0]}"
                )
            for call in message.get("tool_calls") or []:
                calls.append(Call(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])))
                unanswered.append(call["id"])
        system = [message for message in body["messages"] if message["role"] in ("system", "developer")]
        others = [text_of(message) for message in body["messages"] if message not in system]
        allowance = body.get("max_completion_tokens") or body.get("max_tokens") or 0
        return Prompt(text_of(system), text_of(body.get("tools")), others or [""], calls, allowance)

    def overflow(self, tokens: int, allowance: int, window: int) -> Refused:
        size = f"your messages resulted in {tokens} tokens"
        if allowance:
            parts = f"{tokens} in the messages, {allowance} in the completion"
            size = f"you requested {tokens + allowance} tokens ({parts})"
        message = f"This model's maximum context length is {window} tokens. However, {size}."
        return Refused(f"{message} Please reduce the length of the messages.", code="context_length_exceeded")

    def whole(self, body: Json, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if call := reply.call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            message["tool_calls"] = [{"id": call.id, "type": "function", "function": function}]
        return {
            "id": new_id("chatcmpl"),
            "object": "chat.completion",
            "created": 1_700_000_000,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}],
            "usage": {
                "prompt_tokens": reply.input_tokens,
                "completion_tokens": reply.output_tokens,
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }

    def stream(self, body: Json, reply: Reply) -> list[str]:
        whole = self.whole(body, reply)
        choice = whole["choices"][0]
        deltas: list[Json] = [{"role": "assistant", "content": ""}, {"content": reply.text}]
        deltas += [{"tool_calls": [{"index": 0, **call}]} for call in choice["message"].get("tool_calls", [])]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
        chunk = {**whole, "object": "chat.completion.chunk"}
        chunks = [{**chunk, "choices": [choice], "usage": None} for choice in choices]
        if (body.get("stream_options") or {}).get("include_usage"):
            chunks.append({**chunk, "choices": []})
        return [f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]]


class Responses(Api):
    format = "openai-responses"

    def __init__(self) -> None:
        self.stored_items: dict[str, Json] = {}
        self.stored_histories: dict[str, list[Json]] = {}

    def history(self, body: Json) -> list[Json]:
        """The input, with all that the provider holds put in."""
        previous = body.get("previous_response_id")
        if previous and previous not in self.stored_histories:
            raise Refused(f"Previous response with id '{previous}' not found.", code="previous_response_not_found")
        items = list(self.stored_histories[previous]) if previous else []
        given = body["input"]
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            is_reference = item.get("type") == "item_reference"
            if is_reference and item["id"] not in self.stored_items:
                raise Refused(f"Item with id '{item['id']}' not found.", 404)
            items.append(self.stored_items[item["id"]] if is_reference else item)
        return items

    def read(self, body: Json) -> Prompt:
        require(body, "model", "input")
        items = self.history(body)
        ids = [item["id"] for item in items if item.get("id")]
        if duplicate := next((id for id in ids if ids.count(id) > 1), None):
            raise Refused(f"Duplicate item found with id {duplicate}. Remove duplicate items from your input.")
        calls: list[Call] = []
        unanswered: list[str] = []
        for item in items:
            if item.get("type") == "function_call":
                calls.append(Call(item["call_id"], item["name"], json.loads(item["arguments"])))
                unanswered.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                if item["call_id"] not in unanswered:
                    raise Refused(f"No tool call found for function call output with call_id {item['call_id']}.")
                unanswered.remove(item["call_id"])
        if unanswered:
            raise Refused(f"No tool output found for function call {unanswered[0]}.")
        system = [item for item in items if item.get("role") in ("system", "developer")]
        others = [text_of(item) for item in items if item not in system]
        instructions = text_of([body.get("instructions"), system])
        allowance = body.get("max_output_tokens") or 0
        return Prompt(instructions, text_of(body.get("tools")), others or [""], calls, allowance)

    def overflow(self, tokens: int, allowance: int, window: int) -> Refused:
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return Refused(message, code="context_length_exceeded")

    def whole(self, body: Json, reply: Reply) -> Json:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output: list[Json] = [{"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}]
        if call := reply.call:
            function = {"call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)}
            output.append({"type": "function_call", "id": new_id("fc"), **function})
        output = [{**item, "status": "completed"} for item in output]
        response_id = new_id("resp")
        if body.get("store") is not False:
            self.stored_items.update({item["id"]: item for item in output})
            self.stored_histories[response_id] = self.history(body) + output
        return {
            "id": response_id,
            "object": "response",
            "created_at": 1_700_000_000,
            "model": body["model"],
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": reply.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": reply.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }

    def stream(self, body: Json, reply: Reply) -> list[str]:
        whole = self.whole(body, reply)
        events: list[Json] = [
            {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}}
        ]
        for index, item in enumerate(whole["output"]):
            empty: Json
            if item["type"] == "message":
                empty, part = {"content": []}, item["content"][0]
                middle = [
                    {"type": "response.content_part.added", "content_index": 0, "part": {**part, "text": ""}},
                    {"type": "response.output_text.delta", "content_index": 0, "delta": reply.text, "logprobs": []},
                    {"type": "response.output_text.done", "content_index": 0, "text": reply.text, "logprobs": []},
                    {"type": "response.content_part.done", "content_index": 0, "part": part},
                ]
            else:
                empty, arguments = {"arguments": ""}, item["arguments"]
                middle = [
                    {"type": "response.function_call_arguments.delta", "delta": arguments},
                    {"type": "response.function_call_arguments.done", "arguments": arguments, "name": item["name"]},
                ]
            begun = {**item, **empty, "status": "in_progress"}
            events.append({"type": "response.output_item.added", "output_index": index, "item": begun})
            events += [{**event, "output_index": index, "item_id": item["id"]} for event in middle]
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        events.append({"type": "response.completed", "response": whole})
        return named_events([{**event, "sequence_number": number} for number, event in enumerate(events)])


class Anthropic(Api):
    format = "anthropic"
    call_prefix = "toolu"

    def __init__(self) -> None:
        self.threads: dict[str, Json] = {}

    def with_thread(self, body: Json) -> Json:
        """The request, with the system prompt, tools and messages that the provider holds put in."""
        previous = (body.get("thread") or {}).get("previous_message_id")
        if not previous:
            return body
        if previous not in self.threads:
            raise Refused(f"No thread was found for {previous}", 404)
        held = self.threads[previous]
        return {**held, **body, "messages": held["messages"] + body["messages"]}

    def check_key(self, headers: dict[str, str], key: str) -> None:
        if headers.get("x-api-key") != key and headers.get("authorization") != f"Bearer {key}":
            raise Refused("invalid x-api-key", 401)
        if "anthropic-version" not in headers:
            raise Refused("anthropic-version: header is required")

    def error(self, refused: Refused) -> Json:
        kind = "authentication_error" if refused.status == 401 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": str(refused)}}

    @staticmethod
    def blocks(content: str | list[Json]) -> list[Json]:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def read(self, body: Json) -> Prompt:
        for name in ("model", "max_tokens", "messages"):
            if not body.get(name):
                raise Refused(f"{name}: Field required")
        body = self.with_thread(body)
        calls: list[Call] = []
        unanswered: list[str] = []
        contents = [self.blocks(message["content"]) for message in body["messages"]]
        # The end of the list, like any block that is no result, may not come between a call and its result.
        for index, blocks in enumerate([*contents, []]):
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            if orphans := [id for id in results if id not in unanswered]:
                raise Refused(
                    f"messages.{index}.content.0: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{orphans[0]}. Each `tool_result` block must have a corresponding `tool_use` block in the "
                    "previous message."
                )
            leading = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
            if missing := [id for id in unanswered if id not in leading]:
                raise Refused(
                    f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks immediately "
                    f"after: {missing[0]}. Each `tool_use` block must have a corresponding `tool_result` block in "
                    "the next message."
                )
            if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                raise Refused("messages: text content blocks must be non-empty")
            made = [Call(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
            calls += made
            unanswered = [call.id for call in made]
        if (markers := json.dumps(body).count('"cache_control": {')) > 4:
            raise Refused(f"A maximum of 4 blocks with cache_control may be provided. Found {markers}.")
        messages = [text_of(blocks) for blocks in contents]
        return Prompt(text_of(body.get("system")), text_of(body.get("tools")), messages, calls, body["max_tokens"])

    def overflow(self, tokens: int, allowance: int, window: int) -> Refused:
        return Refused(f"prompt is too long: {tokens} tokens > {window} maximum")

    def whole(self, body: Json, reply: Reply) -> Json:
        content: list[Json] = [{"type": "text", "text": reply.text}]
        if call := reply.call:
            content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        message_id = new_id("msg")
        if body.get("thread"):
            held = self.with_thread(body)
            self.threads[message_id] = {
                **held,
                "messages": [*held["messages"], {"role": "assistant", "content": content}],
            }
        return {
            "id": message_id,
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if call else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": reply.input_tokens,
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": 0,
                "output_tokens": reply.output_tokens,
            },
        }

    def stream(self, body: Json, reply: Reply) -> list[str]:
        whole = self.whole(body, reply)
        begun: Json = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
        events: list[Json] = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty = {**block, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.output_tokens}})
        return named_events([*events, {"type": "message_stop"}])


APIS: dict[str, Api] = {"/v1/chat/completions": Chat(), "/v1/responses": Responses(), "/v1/messages": Anthropic()}
