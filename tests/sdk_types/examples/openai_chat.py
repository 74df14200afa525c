"""Examples of OpenAI's Chat Completions. Ids that start with `call_` are those of calls that the host answers."""

import json

from conversation import Step
from payloads import LINK, OUTPUT, PDF_URL, PNG_URL, WAV, WORDS


def host(role, content, **fields):
    return Step(False, [{"role": role, "content": content, **fields}])


def reply(content, **fields):
    return Step(True, [{"role": "assistant", "content": content, **fields}])


def request(words):
    return host("user", words)


def text(words):
    return {"type": "text", "text": words}


def call(call_id, words="a.txt"):
    function = {"name": "write", "arguments": json.dumps({"text": words})}
    return {"id": call_id, "type": "function", "function": function}


answer = reply

EXAMPLES = {
    "system messages": [host("system", [text(WORDS)]), reply("Yes."), host("developer", WORDS, name="ops")],
    "user media": [
        host(
            "user",
            [
                text(WORDS),
                {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "high"}},
                {"type": "image_url", "image_url": {"url": LINK}},
                {"type": "input_audio", "input_audio": {"data": WAV, "format": "wav"}},
                {"type": "file", "file": {"file_data": PDF_URL, "filename": "a.pdf"}},
                {"type": "file", "file": {"file_id": "file-1"}},
            ],
        )
    ],
    "refusals": [
        reply(None, refusal=WORDS, tool_calls=[call("call_1")]),
        host("tool", "Done", tool_call_id="call_1"),
        reply([{"type": "refusal", "refusal": WORDS}], tool_calls=[call("call_2")]),
        host("tool", "Done", tool_call_id="call_2"),
    ],
    "spoken reply": [reply(None, audio={"id": "audio_1"})],
    "parallel calls": [
        reply([text(WORDS)], tool_calls=[call("call_1", WORDS), call("call_2")]),
        host("tool", OUTPUT, tool_call_id="call_1"),
        host("tool", [text(OUTPUT)], tool_call_id="call_2"),
    ],
    "custom call": [
        reply(None, tool_calls=[{"id": "call_1", "type": "custom", "custom": {"name": "run", "input": WORDS}}]),
        host("tool", OUTPUT, tool_call_id="call_1"),
    ],
    "legacy function call": [
        reply(None, function_call=call("", WORDS)["function"]),
        host("function", OUTPUT, name="write"),
    ],
}
