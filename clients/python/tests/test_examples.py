import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_middleware import CompactdMiddleware

import compactd

PACKAGE = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("example", ["chat.py", "langchain_middleware.py"])
def test_an_example_runs(example):
    env = {**os.environ, "PYTHONPATH": str(PACKAGE / "src")}
    output = subprocess.check_output([sys.executable, PACKAGE / "examples" / example], env=env, text=True)
    assert re.search("Compactions: [1-9]", output)


def test_an_agents_tool_loop_survives_an_overflow(paths):
    seen = []

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            seen.append(messages)
            if len(seen) == 8:
                raise ContextOverflowError("prompt is too long: 7000 tokens > 6000 maximum")
            return super()._generate(messages, *args, **options)

    def read_log(part: int) -> str:
        """Read one part of the log."""
        return f"Part {part}. " + "Nothing is wrong here. " * 150

    def call(part):
        tool_call = {"name": "read_log", "args": {"part": part}, "id": f"call_{part}"}
        return AIMessage("", tool_calls=[tool_call], additional_kwargs={"signature": part})

    with compactd.spawn(**paths) as server:
        agent = create_agent(
            Model(messages=iter([*map(call, range(15)), AIMessage("Done")])),
            tools=[read_log],
            system_prompt="Be brief.",
            middleware=[CompactdMiddleware(server, "example/fake", context_window=16000)],
        )
        state = agent.invoke({"messages": [{"role": "user", "content": "Read the log"}]})
        [stored] = server.list_sessions()["sessions"]

    assert len(state["messages"]) == stored["messages"] == 32
    assert len(seen) == 17 and len(seen[8]) < len(seen[7])
    assert [message.type for message in seen[-1]].count("system") == 1
    assert "Read the log" in seen[-1][1].text
    assert seen[-1][-2].additional_kwargs == {"signature": 14}
