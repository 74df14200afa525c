"""Conversations that outgrow a small window, each with something that a strict chat template is apt to refuse."""

from collections.abc import Callable
from typing import Any

WINDOW = 2048
TURNS = 12
LONG_TEXT = "The batch was read, priced and written without a fault. " * 20
TOOLS = [{"type": "function", "function": {"name": "check", "description": "Checks", "parameters": {"type": "object"}}}]

Message = dict[str, Any]


class Host:
    """Plays the host of one session, and keeps each request that it would send."""

    def __init__(self, call: Callable[..., dict[str, Any]], session: str, model: str) -> None:
        self._call, self._session = call, session
        self.requests: list[dict[str, Any]] = []
        self.compactions = 0
        self.call("session.open", format="openai-chat", model=model, contextWindow=WINDOW, system="Be brief.")

    def call(self, method: str, **params: Any) -> Any:
        response = self._call(method, sessionId=self._session, **params)
        assert "result" in response, response
        return response["result"]

    def append(self, *messages: Message, **params: Any) -> None:
        self.call("session.append", messages=messages, **params)

    def ask_model(self, **params: Any) -> None:
        prompt = self.call("context.assemble", **params)
        self.requests.append({**prompt["request"], "messages": prompt["messages"]})
        self.compactions += sum(event["type"] == "compaction" for event in prompt["events"])


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": text}


def system(text: str) -> Message:
    return {"role": "system", "content": text}


def call_id(number: int) -> str:
    """Mistral's templates demand nine letters or digits."""
    return f"call{number:05}"


def calls(*numbers: int) -> Message:
    function = {"name": "check", "arguments": '{"job": "billing"}'}
    tool_calls = [{"id": call_id(number), "type": "function", "function": function} for number in numbers]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def result(number: int) -> Message:
    return {"role": "tool", "tool_call_id": call_id(number), "content": LONG_TEXT}


def plain_chat(host: Host, **params: Any) -> None:
    for turn in range(TURNS):
        host.append(user(f"Question {turn}"))
        host.ask_model(**params)
        host.append(assistant(LONG_TEXT))


def ephemeral_messages(host: Host) -> None:
    plain_chat(host, ephemeral=[user("The cursor is on line 12.")])
    plain_chat(host, ephemeral=[user("The file is a.py."), user("It has unsaved changes.")])
    plain_chat(host, ephemeral=[system("It is noon.")])


def aborted_replies(host: Host) -> None:
    for turn in range(TURNS):
        host.append(user(f"Question {turn}"))
        host.ask_model()
        host.append(assistant(LONG_TEXT if turn % 3 else ""), aborted=True)
        if turn % 2:
            host.ask_model()
            host.append(assistant(LONG_TEXT))


def system_messages(host: Host) -> None:
    host.append(system("Answer in English."))
    for turn in range(TURNS):
        host.append(system(f"This is turn {turn}."), user(f"Question {turn}"))
        host.ask_model()
        host.append(assistant(LONG_TEXT))


def tool_loop(host: Host, repeats_ids: bool = False, **params: Any) -> None:
    host.call("session.open", tools=TOOLS)
    for turn in range(3):
        host.append(user(f"Check job {turn}"))
        for step in range(turn * TURNS, (turn + 1) * TURNS, 2):
            numbers = [step, step if repeats_ids else step + 1]
            host.ask_model(**params)
            host.append(calls(*numbers), *map(result, numbers))
        host.ask_model(**params)
        host.append(assistant("It is sound."))


def interrupted_calls(host: Host) -> None:
    """The calls get stand-in results. Some real ones come late, and some answer a call that was compacted."""
    host.call("session.open", tools=TOOLS)
    host.append(user("Check the jobs"))
    for turn in range(TURNS):
        host.append(calls(turn), aborted=turn % 4 == 3)
        host.ask_model()
        host.append(user(f"Leave that. {LONG_TEXT}"))
        host.ask_model()
        if turn % 2:
            host.append(result(turn // 2))
            host.ask_model()


PLAIN: dict[str, Callable[[Host], None]] = {
    "plain chat": plain_chat,
    "ephemeral messages": ephemeral_messages,
    "aborted replies": aborted_replies,
    "system messages": system_messages,
}
WITH_TOOLS: dict[str, Callable[[Host], None]] = {
    "tool loop": tool_loop,
    "tool loop with repeated ids": lambda host: tool_loop(host, repeats_ids=True),
    "tool loop with an ephemeral message": lambda host: tool_loop(host, ephemeral=[user("It is noon.")]),
    "stand-in and late results": interrupted_calls,
}
