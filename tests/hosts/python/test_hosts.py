import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from hosts import HOSTS

import compactd

WINDOW = 16_000


@pytest.fixture
def url():
    command = [sys.executable, Path(__file__).parents[1] / "provider.py", f"--window={WINDOW}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as provider:
        yield f"http://127.0.0.1:{int(provider.stdout.readline())}"
        provider.kill()


@pytest.fixture(params=HOSTS)
def host(request):
    return request.param


@pytest.fixture
def start(host, url, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with compactd.spawn(db=":memory:", config=tmp_path / "config.json") as server, asyncio.Runner() as runner:
        yield lambda **options: Run(host, url, server, runner, options)


class Run:
    """One host behind the wrapper, and what the provider and the listeners have seen of it."""

    def __init__(self, host, url, server, runner, options):
        self.url, self.runner, self.events, self.warnings = url, runner, [], []
        options.update(context_window=WINDOW, on_event=self.events.append, on_warning=self.warnings.append)
        self.ask = host(url, server.http_client(**options), server.async_http_client(**options))

    def finish(self, history, tasks, steps, more=""):
        """Runs the tasks side by side from the same history, and returns the history of the first."""

        async def ask_all():
            return await asyncio.gather(*(self.ask(history, f"TASK {task} STEPS {steps}{more}") for task in tasks))

        results = self.runner.run(ask_all())
        assert [answer for answer, _ in results] == [f"Finished {task} after {steps} pages." for task in tasks]
        return results[0][1]

    def requests(self):
        return httpx2.get(f"{self.url}/mock/requests").json()

    def compactions(self):
        return [event for event in self.events if event.get("compacted")]


def up_to(last):
    return list(range(1, last + 1))


def refusals(requests):
    return [request["error"] for request in requests if request["status"] != 200]


def steps_of(requests, task):
    return [request["step"] for request in requests if request.get("task") == task]


def test_the_loop_overflows_without_the_wrapper(host, url):
    with pytest.raises(Exception, match="too long|context (length|window)"):
        asyncio.run(host(url, None, None)([], "TASK alder STEPS 50"))


def test_a_tool_loop_of_three_windows_spends_nothing_on_summaries(start):
    run = start()
    run.finish([], ["alder"], 50)
    seen = run.requests()
    assert (refusals(seen), run.warnings) == ([], [])
    assert steps_of(seen, "alder") == up_to(51) and len(seen) == 51
    assert 0 < len(run.compactions()) <= 10


def test_the_model_is_lent_for_summaries(start):
    run = start(summarize=True)
    run.finish([], ["alder"], 30)
    seen = run.requests()
    assert refusals(seen) == [] and steps_of(seen, "alder") == up_to(31)
    assert {event["summarySource"] for event in run.compactions()} == {"model"}
    assert "The pages were read in order" in json.dumps(seen[-1]["body"])


def test_parallel_subagents_are_kept_apart(start):
    run, subagents = start(), ["birch", "cedar", "elm"]
    parent = run.finish([], ["alder"], 18)
    run.finish(parent, subagents, 18)
    run.finish(parent, ["fir"], 1)
    seen = run.requests()
    assert refusals(seen) == []
    assert [steps_of(seen, task) for task in subagents] == [up_to(19)] * 3
    for request in seen:
        assert set(re.findall(r"\b(?:birch|cedar|elm)\b", json.dumps(request["body"]))) <= {request["task"]}


def test_a_regenerate_has_neither_the_discarded_answer_nor_a_second_summary(start):
    run = start()
    history = run.finish([], ["alder"], 18)
    run.finish(history, ["birch"], 1)
    before, compactions = len(run.requests()), len(run.compactions())
    run.finish(history, ["birch"], 1)
    seen = run.requests()
    assert refusals(seen) == [] and steps_of(seen[before:], "birch") == [1, 2]
    assert "Finished birch" not in json.dumps(seen[before:])
    assert len(run.compactions()) == compactions > 0


def test_the_host_never_sees_an_overflow(start):
    run = start()
    run.finish([], ["alder"], 10, " OVERFLOW 9")
    seen = run.requests()
    assert len(refusals(seen)) == 1
    assert steps_of(seen, "alder") == [*up_to(9), 9, 10, 11]
