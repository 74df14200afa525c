"""Takes each example through each way in which compactd changes a prompt. `Session.prompt` checks what comes back."""

import json
from itertools import pairwise

import pytest

import sdks
from conversation import Step, messages_of
from payloads import BASE64, FIXED, FIXED_PNG, OUTPUT, PNG, WORDS
from session import WINDOW, Session

pytestmark = pytest.mark.parametrize(
    ("sdk", "example"),
    [pytest.param(sdk, steps, id=f"{sdk.name}: {name}") for sdk in sdks.ALL for name, steps in sdk.examples.items()],
)

#: This item is for a single request, and has to go once anything follows it.
TRIGGER = {"type": "compaction_trigger"}


def opening(sdk):
    """An earlier exchange that is worth compacting, and the request that the example follows."""
    return [sdk.request("Hello."), sdk.answer("Good morning to you. " * 500), sdk.request("Check the depot.")]


def closing(sdk):
    return [sdk.answer("All is well."), sdk.request("Thank you.")]


def starts(example):
    """Each start of the example that is not empty, with the steps that are left."""
    return [(example[:length], example[length:]) for length in range(1, len(example) + 1)]


def replaced(steps, old, new):
    return [Step(step.is_reply, json.loads(json.dumps(step.messages).replace(old, new))) for step in steps]


def test_round_trip(server, sdk, example):
    session = Session(server, sdk, opening(sdk), cache="off")
    for step in example + closing(sdk):
        session.append([step])
    expected = [message for message in session.log if message != TRIGGER]
    assert session.prompt() == json.dumps(expected)


def test_base64_counts_as_media(server, sdk, example):
    text = json.dumps(messages_of(example))
    files = sum(text.count(data) for data in BASE64)
    for long_text in (OUTPUT, WORDS, FIXED):
        example = replaced(example, long_text, "Short.")
    without_files = example
    for data in BASE64:
        without_files = replaced(without_files, data, data[:64])
    cost = Session(server, sdk, example).total()
    # The cheapest file here costs 250 tokens. Its base64 as text would add more than 8,000.
    assert cost >= 250 * files
    assert cost - Session(server, sdk, without_files).total() <= 3000 * files


def test_cap(server, sdk, example):
    session = Session(server, sdk, opening(sdk) + example, compaction={"enabled": False, "threshold": 3000})
    prompt = session.prompt()
    assert OUTPUT not in prompt
    for spared in (WORDS, FIXED, FIXED_PNG):
        assert prompt.count(spared) == json.dumps(session.log).count(spared)


@pytest.mark.parametrize("clears", [False, True], ids=["trim", "clear"])
def test_prune(server, sdk, example, clears):
    session = Session(server, sdk, opening(sdk) + example + closing(sdk) * 4)
    if clears:
        session.call("session.open", contextWindow=1000)
    session.call("prune")
    session.call("session.open", contextWindow=WINDOW)
    prompt = session.prompt()
    assert OUTPUT not in prompt and PNG not in prompt
    for spared in (WORDS, FIXED, FIXED_PNG):
        assert prompt.count(spared) == json.dumps(session.log).count(spared)


def test_cache_markers_before_an_ephemeral_message(server, sdk, example):
    """The marker goes on the last stored block that can carry one, so each kind of block is last once."""
    for start, _ in starts(example):
        session = Session(server, sdk, [sdk.request("Check the depot."), *start])
        is_shown = "It is noon." in session.prompt(ephemeral=sdk.request("It is noon.").messages)
        assert is_shown != any("left out" in warning for warning in session.warnings)
    session.append(closing(sdk))
    assert "It is noon." in session.prompt(ephemeral=sdk.request("It is noon.").messages)


def test_request_with_too_many_bytes(server, sdk, example):
    session = Session(server, sdk, opening(sdk) + example + closing(sdk))
    before = session.prompt()
    for _ in range(3):
        session.call("context.recover", error={"status": 413, "body": "Request exceeds the maximum size"})
        after = session.prompt()
    assert len(after) < len(before)


def without_citations(steps):
    """A model cannot cite what has left its prompt."""

    def uncited(node):
        return {key: value for key, value in node.items() if not (key == "citations" and isinstance(value, list))}

    return [Step(step.is_reply, json.loads(json.dumps(step.messages), object_hook=uncited)) for step in steps]


def test_compaction_in_mid_turn(server, sdk, example):
    for start, rest in starts(example):
        session = Session(server, sdk, opening(sdk) + start)
        assert session.call("compact", keepRecentTokens=0)["compacted"]
        for step in without_citations(rest) + closing(sdk):
            session.append([step])
            if not step.is_reply:
                session.prompt()


def test_compaction_with_the_cut_at_each_message(server, sdk, example):
    steps = example + closing(sdk)
    measured = Session(server, sdk, opening(sdk))
    step_sizes, reply_starts = [], set()
    for previous, step in pairwise([opening(sdk)[-1], *steps]):
        size_before = measured.total()
        if step.is_reply and not previous.is_reply and not previous.changes_state and previous.messages != [TRIGGER]:
            reply_starts.add(len(measured.log) + 1)
        measured.append([step])
        # What stays in any case takes none of the room for recent messages.
        step_sizes.append(0 if step.changes_state else measured.total() - size_before)
    cuts = set()
    for first_kept in range(len(steps)):
        session = Session(server, sdk, opening(sdk) + steps)
        cuts.add(session.call("compact", keepRecentTokens=max(0, sum(step_sizes[first_kept:]) + 2))["firstKeptSeq"])
        prompt = session.prompt()
        assert all(json.dumps(message) in prompt for step in steps if step.changes_state for message in step.messages)
    assert reply_starts <= cuts


def test_last_resort(server, sdk, example):
    for start, _ in starts(example):
        state = [step for step in start if step.changes_state]
        budget = 600 + Session(server, sdk, state).total()
        prompt = Session(server, sdk, opening(sdk) + start).prompt(tokenBudget=budget)
        assert OUTPUT not in prompt
        # The arguments of a call are spared until it has its result.
        if start == example:
            assert WORDS not in prompt


def cut_short(reply):
    """Each start of a reply, by its items or by the blocks of its one message."""
    last = reply.messages[-1]
    key = "parts" if "parts" in last else "content"
    if len(reply.messages) == 1 and isinstance(last.get(key), list):
        return [Step(True, [{**last, key: last[key][:length]}]) for length in range(1, len(last[key]) + 1)]
    return [Step(True, reply.messages[:length]) for length in range(1, len(reply.messages) + 1)]


def test_abort(server, sdk, example):
    for start, _ in starts(example if example[-1].is_reply else [*example, sdk.answer("All is well.")]):
        for reply in cut_short(start[-1]) if start[-1].is_reply else []:
            session = Session(server, sdk, [sdk.request("Check the depot."), *start[:-1]])
            session.append([reply], aborted=True)
            assert json.loads(session.prompt())[-1].get("role") not in ("assistant", "model")
            session.append([sdk.request("Stop.")])
            assert "Stop." in session.prompt()


def test_interruption(server, sdk, example):
    """The user speaks while calls are open, and their results come late."""
    for start, rest in starts(example):
        session = Session(server, sdk, [sdk.request("Check the depot."), *start, sdk.request("Stop.")])
        assert "Stop." in session.prompt()
        session.append(rest + closing(sdk))
        assert "Stop." in session.prompt()


def test_ids_that_the_provider_refuses(server, sdk, example):
    for number in "123":
        example = replaced(example, f'"call_{number}"', f'"call.{"x" * 70}.{number}"')
    assert "Thank you." in Session(server, sdk, opening(sdk) + example + closing(sdk)).prompt()


def test_exclusion_of_each_step(server, sdk, example):
    for start, _ in starts(example):
        session = Session(server, sdk, [sdk.request("Check the depot."), *example, *closing(sdk)])
        session.call("history.mark", seq=1 + len(messages_of(start)), **{"as": "excluded"})
        session.log.clear()
        assert "Thank you." in session.prompt()
