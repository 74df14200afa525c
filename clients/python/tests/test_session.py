from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from anthropic.types import TextBlock
from conftest import SMALL, assistant, chat, user
from google.genai import types as gemini
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletionMessage

import compactd

RATE_LIMIT = compactd.ProviderError(429, "Rate limit reached for requests", {"retry-after-ms": "1"})
OVERFLOW = compactd.ProviderError(400, {"error": {"code": "context_length_exceeded", "message": "Too long"}})


def scripted(*outcomes):
    """A model that raises or answers in turn, and the prompts that it was given."""
    prompts = []

    def send(prompt):
        prompts.append(prompt)
        outcome = outcomes[min(len(prompts), len(outcomes)) - 1]
        if isinstance(outcome, Exception):
            raise outcome
        return compactd.Reply([outcome])

    return send, prompts


def test_a_body_is_whole_and_stays_as_it_was_handed_out(spawn):
    server = spawn()
    session = server.open(format="anthropic", model="anthropic/claude-sonnet-4-5", system="One")
    session.append([user("a")])
    first = session.assemble(ephemeral=[user("for now")])
    session.append([assistant("b"), user("c")])
    second = session.assemble()
    assert "for now" in str(first.messages) and len(first.body["messages"]) <= 2
    assert second.body["messages"] == [user("a"), assistant("b"), user("c")]
    assert "One" in str(second.body["system"])

    second.messages.clear()
    server.open(session_id=session.id, system=None)
    third = session.assemble()
    assert "system" not in third.body and "system" in second.body
    assert third.messages == [user("a"), assistant("b"), user("c")]


def test_threads_share_a_session(spawn):
    session = spawn().open(**SMALL | {"context_window": 100_000})

    def turn(number):
        session.append([user(f"q{number}"), assistant(f"a{number}")])
        return session.assemble().messages

    with ThreadPoolExecutor(8) as pool:
        prompts = list(pool.map(turn, range(200)))
    whole = [stored["message"] for stored in session.history_get(from_=1, to=100)["messages"]]
    final = session.assemble().messages
    assert len(final) == 400 and final[: len(whole)] == whole
    for number, prompt in enumerate(prompts):
        assert prompt == final[: len(prompt)] and user(f"q{number}") in prompt


def test_large_and_odd_text_comes_back(spawn):
    session = spawn().open(**SMALL)
    message = {"content": "é\n\u2028🧹 " * 100_000, "role": "user", "n": 2**70}
    session.append([message, assistant("half a pair: \ud83e")])
    assert list(session.history_get(from_=1, to=1)["messages"][0]["message"].items()) == list(message.items())
    with pytest.raises(ValueError):
        session.append([{**user("x"), "n": float("nan")}])
    assert session.status()["messages"] == 2


def test_fit_follows_the_hosts_own_list(spawn):
    session, history = spawn().open(**SMALL), [*chat(40), user("Last")]
    prompt = session.fit(history)
    assert prompt.tokens["total"] <= prompt.budget["threshold"] and len(prompt.messages) < len(history)
    assert session.fit([*history[:-1], user("Edited")]).messages[-1] == user("Edited")


def test_errors_carry_their_kind(spawn):
    with pytest.raises(compactd.RpcError) as refused:
        spawn().open(**SMALL).append([{"role": "nobody"}])
    assert (refused.value.kind, refused.value.data["index"]) == ("invalidMessage", 0)


def test_usage_reaches_the_count(spawn):
    session = spawn().open(**SMALL)
    session.append([*chat(2), user("a")])
    total = session.assemble().tokens["total"]
    session.call_model(lambda prompt: compactd.Reply([assistant("b")], {"prompt_tokens": total + 20}))
    assert session.assemble().tokens["basis"] == "measured"


def test_waiting_is_bounded(spawn):
    session = spawn().open(**SMALL)
    session.append([user("a")])
    send, prompts = scripted(RATE_LIMIT)
    with pytest.raises(compactd.ModelCallFailed) as failed:
        session.call_model(send, attempts=3)
    assert (len(prompts), failed.value.advice["action"], failed.value.__cause__) == (3, "wait", RATE_LIMIT)


@pytest.mark.parametrize(
    "error",
    [compactd.ProviderError(401, "Bad key"), compactd.ProviderError(429, "Slow", {"retry-after": "900"})],
)
def test_what_a_retry_cannot_cure_is_tried_once(spawn, error):
    session = spawn().open(**SMALL)
    send, prompts = scripted(error)
    with pytest.raises(compactd.ModelCallFailed):
        session.call_model(send)
    assert len(prompts) == 1


def test_the_output_allowance_is_lowered(spawn):
    session = spawn().open(**SMALL)
    session.append([user("a")])
    text = "input length and `max_tokens` exceed context limit: 3000 + 7000 > 8000, decrease input length"
    send, prompts = scripted(compactd.ProviderError(400, text), RATE_LIMIT, assistant("b"))
    session.call_model(send)
    assert [prompt.max_output_tokens for prompt in prompts] == [None, 5000, 5000]


def test_a_reset_needs_the_hosts_consent(spawn):
    session, resets = spawn().open(**SMALL), []
    session.append([user("The request")])
    with pytest.raises(compactd.ModelCallFailed) as failed:
        session.call_model(scripted(OVERFLOW)[0])
    assert failed.value.advice["action"] == "reset"

    send, prompts = scripted(OVERFLOW, assistant("b"))
    session.call_model(send, on_reset=resets.append)
    assert session.id == resets[0]["sessionId"] != session.opened["sessionId"]
    assert "The request" in str(prompts[-1].body)


def test_a_reply_is_never_paid_for_twice(spawn):
    session = spawn().open(**SMALL)
    send, prompts = scripted({"role": "nobody"})
    with pytest.raises(compactd.ReplyNotStored) as failed:
        session.call_model(send)
    assert len(prompts) == 1 and failed.value.reply.messages == [{"role": "nobody"}]


@pytest.mark.parametrize(
    "error",
    [
        KeyError("choices"),
        RuntimeError("A bug of the host's"),
        ValueError("Cannot read the reply: 'Rate limit reached, and the prompt is too long'"),
        compactd.ProviderError(200, {"choices": [{"message": {"content": "The rate limit is 5 per minute."}}]}),
    ],
)
def test_the_hosts_own_error_is_raised_as_it_is(spawn, error):
    send, prompts = scripted(error)
    with pytest.raises(type(error)) as raised:
        spawn().open(**SMALL).call_model(send)
    assert raised.value is error and len(prompts) == 1


def test_a_death_during_recovery_does_not_repeat_a_paid_call(faulty):
    server, calls = faulty("lose:context.recover")
    send, prompts = scripted(compactd.ProviderError(200, "Unreadable"))
    with pytest.raises(compactd.ProviderError):
        server.open(**SMALL).call_model(send)
    assert (len(prompts), calls().count("context.recover")) == (1, 2)


def test_without_waits_only_an_overflow_is_tried_again(spawn):
    session = spawn().open(**SMALL)
    session.append([*chat(15), user("a")])
    send, prompts = scripted(OVERFLOW, RATE_LIMIT, assistant("b"))
    with pytest.raises(compactd.ModelCallFailed) as failed:
        session.call_model(send, max_wait=0)
    assert (len(prompts), failed.value.__cause__) == (2, RATE_LIMIT)


def test_an_empty_reply_stores_nothing(spawn):
    session = spawn().open(**SMALL)
    session.append([user("a")])
    assert session.call_model(lambda prompt: compactd.Reply([], {"prompt_tokens": 9})).messages == []
    assert session.status()["messages"] == 1


def test_the_sdks_own_objects_are_stored_as_they_would_be_sent(spawn):
    server = spawn()
    usage = CompletionUsage(prompt_tokens=9, completion_tokens=1, total_tokens=10)
    session = server.open(**SMALL)
    session.append([user("a")])
    session.call_model(lambda prompt: compactd.Reply([ChatCompletionMessage(role="assistant", content="b")], usage))
    assert session.assemble().messages[-1] == assistant("b")

    session = server.open(**SMALL | {"format": "anthropic"})
    session.append([user("a"), assistant([TextBlock(type="text", text="b")])])
    assert session.assemble().messages[-1] == assistant([{"type": "text", "text": "b"}])

    session = server.open(**SMALL | {"format": "gemini"})
    session.append([gemini.Content(role="model", parts=[gemini.Part(text="b", thought_signature=b"abc")])])
    stored = session.history_get(from_=1, to=1)["messages"][0]["message"]
    assert stored == {"role": "model", "parts": [{"text": "b", "thoughtSignature": "YWJj"}]}


def test_fits_at_once_each_get_their_own_list(spawn):
    session, lists = spawn().open(**SMALL), [[user(f"q{number}")] for number in range(50)]
    with ThreadPoolExecutor(8) as pool:
        assert [prompt.messages for prompt in pool.map(session.fit, lists)] == lists


def test_an_append_inside_a_model_call_is_stored_once(faulty):
    session = faulty("lose:context.assemble")[0].open(**SMALL)
    session.call_model(scripted(RATE_LIMIT, assistant("b"))[0], append={"messages": [user("a")]})
    assert session.assemble().messages == [user("a"), assistant("b")]


def test_a_fork_goes_its_own_way(spawn):
    session = spawn().open(**SMALL)
    session.append([user("a"), assistant("b")])
    fork = session.fork(seq=1)
    fork.append([assistant("c")])
    assert fork.assemble().messages == [user("a"), assistant("c")]
    assert session.assemble().messages == [user("a"), assistant("b")]


def test_a_fallbacks_overflow_leaves_the_sessions_window_alone(spawn):
    session = spawn().open(**SMALL)
    session.append([*chat(15), user("a")])
    too_long = compactd.ProviderError(400, "prompt is too long: 4500 tokens > 4000 maximum")
    with suppress(compactd.ModelCallFailed):
        session.call_model(scripted(too_long)[0], model="scripted/fallback", context_window=9000)
    assert session.assemble().budget["window"] == 8000
