"""The examples are valid and complete, and the checks refuse what they are there to refuse."""

import pytest

import sdks
from conversation import messages_of
from halves import Event, check_halves
from typed_dicts import Mismatch


@pytest.mark.parametrize("format_name", sorted({sdk.format for sdk in sdks.ALL}))
def test_every_type_has_an_example(format_name):
    declared, shown = set(), set()
    for sdk in (sdk for sdk in sdks.ALL if sdk.format == format_name):
        declared |= sdk.declared_types()
        for steps in sdk.examples.values():
            shown |= sdk.validate(messages_of([sdk.request("Go."), *steps]))
    assert declared
    assert not declared - shown, f"these types need an example: {sorted(declared - shown)}"


@pytest.mark.parametrize("sdk", sdks.ALL, ids=lambda sdk: sdk.name)
def test_an_invented_field_is_refused(sdk):
    messages = messages_of([sdk.request("Go."), sdk.answer("Yes."), sdk.request("Go on.")])
    sdk.validate(messages)
    messages[-1]["invented"] = True
    with pytest.raises((AssertionError, ValueError), match="invented"):
        sdk.validate(messages)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "thinking", "thinking": "It has no signature."},
        {"type": "unheard_of"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/bmp", "data": ""}},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": 7}]},
    ],
)
def test_a_block_of_the_wrong_shape_is_refused(block):
    with pytest.raises(Mismatch):
        sdks.anthropic_messages.SDK.validate([{"role": "user", "content": [block]}])


@pytest.mark.parametrize(
    "events",
    [
        [(Event.CALL, "a")],
        [(Event.ANSWER, "a")],
        [(Event.MENTION, "a")],
        [(Event.CALL, "a"), (Event.REPLY_STARTS, None), (Event.ANSWER, "a")],
        [(Event.SERVER_CALL, "a"), (Event.USER_SPEAKS, None)],
        [(Event.ASYNC_CALL, "a"), (Event.ANSWER, "a"), (Event.ANSWER, "a")],
    ],
)
def test_a_half_on_its_own_is_refused(events):
    with pytest.raises(AssertionError):
        check_halves(events)
