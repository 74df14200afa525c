"""Has `ai_sdk.js` check and convert messages, and checks the request that comes of them as one of that provider."""

import atexit
import json
import subprocess
from functools import cache, partial
from pathlib import Path

from conversation import Sdk
from examples import ai_sdk as examples
from halves import Event, check_halves
from sdks import anthropic_messages, gemini, openai_responses


@cache
def node():
    script = Path(__file__).with_suffix(".js")
    process = subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
    atexit.register(process.communicate)
    return process


def ask_node(**question):
    print(json.dumps(question), file=node().stdin, flush=True)
    answer = json.loads(node().stdout.readline())
    assert "error" not in answer, answer["error"]
    return answer


def validate(route, provider, messages):
    answer = ask_node(route=route, messages=messages)
    assert not answer["warnings"], answer["warnings"]
    if provider:
        provider.validate(answer["sent"])
        check_halves(provider.events(answer["sent"]))
    return set(answer["types"])


def events(messages):
    """The SDK itself refuses a call of the host's that has no result, so this only has to find the pairs."""
    for message in messages:
        for part in message["content"] if isinstance(message["content"], list) else []:
            is_running = part.get("providerOptions", {}).get("anthropic", {}).get("status") == "running"
            match part["type"]:
                case "tool-call":
                    yield Event.ASYNC_CALL, part["toolCallId"]
                case "tool-result":
                    yield Event.PROGRESS if is_running else Event.ANSWER, part["toolCallId"]
                case "tool-approval-request":
                    yield Event.MENTION, part["toolCallId"]
                    yield Event.ASYNC_CALL, part["approvalId"]
                case "tool-approval-response":
                    yield Event.ANSWER, part["approvalId"]


def through(route, model, own_examples, provider):
    """`provider` is the SDK whose rules hold for the converted request, unless that has only references."""
    return Sdk(
        name=f"AI SDK to {route}",
        format="ai-sdk",
        model=model,
        examples=own_examples,
        request=examples.request,
        answer=examples.answer,
        declared_types=lambda: set(ask_node(list=True)["types"]),
        validate=partial(validate, route, provider),
        events=events,
    )


SDKS = [
    through("openai", openai_responses.SDK.model, examples.FOR_OPENAI, openai_responses.SDK),
    through("openai with store", openai_responses.SDK.model, examples.FOR_OPENAI_WITH_STORE, None),
    through("anthropic", anthropic_messages.SDK.model, examples.FOR_ANTHROPIC, anthropic_messages.SDK),
    through("google", gemini.SDK.model, examples.FOR_GOOGLE, gemini.SDK),
]
