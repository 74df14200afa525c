import asyncio
import json
import queue
import threading
import time

import pytest
from conftest import SCENARIO, SMALL, assistant, chat, user

import compactd


def test_a_draft_is_written_while_the_host_is_idle(spawn):
    events = queue.Queue()

    def summarize(request, job):
        assert session.status()["compacting"]
        return SCENARIO["summary"]

    server = spawn(summarize)
    server.on_event(lambda event: 1 / 0)
    server.on_event(events.put)
    session = server.open(**SMALL)
    while (prompt := session.assemble()).tokens["total"] < prompt.budget["threshold"] * 0.87:
        session.append(chat(1))
    while events.get(timeout=10)["type"] != "draftReady":
        pass
    assert session.status()["compactions"] == 0


def test_progress_renews_the_deadline(spawn):
    def summarize(request, job):
        for _ in range(15):
            time.sleep(0.1)
            job.progress()
        return {"text": SCENARIO["summary"], "stopReason": "stop"}

    session = spawn(summarize).open(**SMALL, settings={"compaction": {"timeoutSeconds": 1}})
    session.append(chat(10))
    assert session.compact(keep_recent_tokens=0)["summarySource"] == "model"


def test_the_host_posts_a_ready_request(spawn):
    def send(params, job):
        assert params["request"]["model"] == "agent"
        choice = {"message": assistant(SCENARIO["summary"]), "finish_reason": "stop"}
        return {"status": 200, "body": json.dumps({"choices": [choice]})}

    session = spawn(summarizer_send=send).open(**SMALL)
    session.append(chat(10))
    assert session.compact(keep_recent_tokens=0)["summarySource"] == "model"


def test_a_providers_failure_is_passed_on(spawn):
    def summarize(request, job):
        raise compactd.ProviderError(401, {"error": "Bad key"})

    session = spawn(summarize).open(**SMALL)
    session.append(chat(10))
    with pytest.raises(compactd.RpcError, match="401"):
        session.compact(keep_recent_tokens=0)
    assert session.status()["lastFailure"]["cause"] == "authentication"


def test_a_cancellation_reaches_the_summarizer(paths):
    cancellation, told = compactd.Cancellation(), threading.Event()

    def summarize(request, job):
        cancellation.cancel()
        if job.cancelled.wait(10):
            told.set()
        return SCENARIO["summary"]

    with compactd.spawn(summarizer=summarize, **paths) as server:
        session = server.open(**SMALL)
        session.append(chat(10))
        with pytest.raises(compactd.Cancelled), cancellation:
            session.compact(keep_recent_tokens=0)
        assert told.wait(10) and session.status()["compactions"] == 0


def test_a_timeout_ends_a_wait_and_spares_a_reply(paths):
    def refuse(prompt):
        raise compactd.ProviderError(429, "Rate limit reached", {"retry-after": "50"})

    def answer(prompt):
        cancellation.cancel()
        return compactd.Reply(chat(1)[1:])

    with compactd.spawn(**paths) as server:
        session = server.open(**SMALL)
        session.append([user("a")])
        with pytest.raises(compactd.Cancelled), compactd.Cancellation(timeout=0.2):
            session.call_model(refuse)
        with compactd.Cancellation() as cancellation:
            session.call_model(answer)
        assert session.status()["messages"] == 2


def test_cancelling_a_task_cancels_the_summarizers(paths):
    async def main():
        started, told = asyncio.Event(), asyncio.Event()

        async def summarize(request, job):
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                told.set()

        async with await compactd.spawn_async(summarizer=summarize, **paths) as server:
            session = await server.open(**SMALL)
            await session.append(chat(10))
            compacting = asyncio.create_task(session.compact(keep_recent_tokens=0))
            await started.wait()
            compacting.cancel()
            await told.wait()
            assert (await session.status())["compactions"] == 0

    asyncio.run(asyncio.wait_for(main(), 20))
