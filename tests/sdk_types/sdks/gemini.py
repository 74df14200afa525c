"""What Google's SDK declares for `generateContent`, and what the API demands beyond that."""

import json
from itertools import pairwise
from typing import get_args

from google.genai.types import Content, FunctionResponsePart, Part
from pydantic import BaseModel

from conversation import Sdk
from examples import gemini as examples
from halves import Event

#: These have no tag. Which of their fields is set says what they are, so each field counts as a type.
UNIONS = (Part, FunctionResponsePart)


def declared_types(hint=Content):
    if not (isinstance(hint, type) and issubclass(hint, BaseModel)):
        return {name for inner in get_args(hint) for name in declared_types(inner)}
    own = {f"{hint.__name__}.{key}" for key in hint.model_fields} if hint in UNIONS else {hint.__name__}
    return own.union(*(declared_types(field.annotation) for field in hint.model_fields.values()))


def types_in(value):
    """Also checks the required fields. The SDK makes each field optional, and says in its description if it is not."""
    if isinstance(value, list):
        return set().union(*map(types_in, value))
    if not isinstance(value, BaseModel):
        return set()
    model, present = type(value), value.model_fields_set
    required = {key for key, field in model.model_fields.items() if (field.description or "").startswith("Required")}
    assert required <= present, f"{model.__name__} lacks {required - present}"
    own = {f"{model.__name__}.{key}" for key in present} if model in UNIONS else {model.__name__}
    return own.union(*(types_in(getattr(value, key)) for key in present))


def parse(messages):
    return [Content.model_validate_json(json.dumps(message)) for message in messages]


def validate(messages):
    contents = parse(messages)
    for previous, content in pairwise([Content(role="model", parts=[]), *contents]):
        assert content.parts, "a message has no parts"
        calls = [part for part in content.parts if part.function_call]
        responses = [part.function_response for part in content.parts if part.function_response]
        assert not calls or previous.role == "user", "a call does not follow the user's turn"
        assert not calls or calls[0].thought_signature, "the first call has no signature"
        assert len(responses) == sum(bool(part.function_call) for part in previous.parts), "responses are missing"
        assert len(responses) in (0, len(content.parts)), "responses share a message with something else"
        for response in responses:
            attached = {(part.inline_data or part.file_data).display_name for part in response.parts or []}
            named = {
                value["$ref"] for value in response.response.values() if isinstance(value, dict) and "$ref" in value
            }
            assert named <= attached, "a response refers to media that is gone"
        for part in content.parts:
            replaces_signed_image = content.role == "model" and "(image, 512×512)" in (part.text or "")
            assert part.thought_signature or not replaces_signed_image, "an image has lost its signature"
    return types_in(contents)


def events(messages):
    for content in parse(messages):
        for part in content.parts:
            if call := part.function_call:
                yield Event.CALL, call.id or call.name
            elif response := part.function_response:
                yield Event.ANSWER, response.id or response.name
            elif server_call := part.tool_call or part.executable_code:
                yield Event.SERVER_CALL, server_call.id
            elif server_result := part.tool_response or part.code_execution_result:
                yield Event.ANSWER, server_result.id
            elif content.role == "user":
                yield Event.USER_SPEAKS, None


SDK = Sdk(
    name="Gemini",
    format="gemini",
    model="google/gemini-3.5-flash",
    examples=examples.EXAMPLES,
    request=examples.request,
    answer=examples.answer,
    declared_types=declared_types,
    validate=validate,
    events=events,
)
