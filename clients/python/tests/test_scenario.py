import json
import os
import signal

from conftest import SCENARIO

import compactd


def filled(template, step):
    filler = SCENARIO["filler"]["text"] * SCENARIO["filler"]["repeat"]
    return json.loads(json.dumps(template).replace("{step}", str(step)).replace("{filler}", filler))


def test_the_shared_scenario(spawn):
    summaries, bodies, step = [], [], 0

    def summarize(request, job):
        summaries.append(request)
        return SCENARIO["summary"]

    def provider(prompt):
        bodies.append(prompt.body)
        if len(bodies) == SCENARIO["overflow"]["atCall"]:
            raise compactd.ProviderError(SCENARIO["overflow"]["status"], SCENARIO["overflow"]["body"])
        is_done = step > SCENARIO["toolSteps"]
        return compactd.Reply([SCENARIO["answer"] if is_done else filled(SCENARIO["toolCall"], step)])

    server = spawn(summarize)
    first_pid = server.pid
    server.request("session.open", SCENARIO["session"])
    session = server.open(session_id=SCENARIO["session"]["sessionId"])
    session.append([SCENARIO["request"]])
    while True:
        step += 1
        if "tool_calls" not in session.call_model(provider).messages[0]:
            break
        if len(bodies) == SCENARIO["killAfterCall"]:
            os.kill(server.pid, signal.SIGKILL)
        session.append([filled(SCENARIO["toolResult"], step)])

    expect, last_prompt = SCENARIO["expect"], json.dumps(bodies[-1])
    assert server.pid != first_pid
    assert len(bodies) == expect["modelCalls"]
    assert server.open(session_id=session.id).opened["lastSeq"] == expect["storedMessages"]
    assert len(summaries) >= expect["minSummaries"]
    assert [text for text in expect["lastPromptHas"] if text not in last_prompt] == []
    assert [text for text in expect["lastPromptLacks"] if text in last_prompt] == []
    assert expect["recallHas"] in session.history_call(**SCENARIO["recall"])["text"]
    assert session.status()["summarizer"] == "client"
