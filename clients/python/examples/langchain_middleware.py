"""compactd as middleware for a LangChain agent. Copy the class; running the file shows it with a fake chat model.

The agent's state keeps the whole history, and the model sees a prompt that fits. For `ainvoke`, write
`awrap_model_call` in the same way over an `AsyncServer`.
"""

import json
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config

import compactd


class CompactdMiddleware(AgentMiddleware):
    """Keeps one compactd session for each `thread_id`. Without one, the conversation's first message names it."""

    def __init__(self, server: compactd.Server, model: str, context_window: int | None = None) -> None:
        self.server, self.model, self.context_window = server, model, context_window

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        thread = get_config().get("configurable", {}).get("thread_id") or request.messages[0].id or uuid.uuid4()
        session = self.server.open(
            session_id=f"langchain-{thread}",
            format="openai-chat",
            model=self.model,
            context_window=self.context_window,
            system=request.system_prompt,
            tools=[convert_to_openai_tool(tool) for tool in request.tools] or None,
        )
        history = convert_to_openai_messages(request.messages)
        session.sync(messages=history)
        responses: list[ModelResponse] = []

        def send(prompt: compactd.Prompt) -> compactd.Reply:
            # The prompt starts with the system message, which LangChain adds by itself.
            fitted = prompt.messages[1:] if request.system_prompt else prompt.messages
            settings = dict(request.model_settings)
            if prompt.max_output_tokens:
                settings["max_tokens"] = prompt.max_output_tokens
            messages = to_langchain(fitted, history, request.messages)
            responses.append(handler(request.override(messages=messages, model_settings=settings)))
            result = responses[-1].result
            counts = getattr(result[0], "usage_metadata", None)
            usage = counts and {"prompt_tokens": counts["input_tokens"], "completion_tokens": counts["output_tokens"]}
            return compactd.Reply(convert_to_openai_messages(result), usage)

        try:
            session.call_model(send)
        except compactd.ModelCallFailed as failed:
            # Other middleware expects the model's own exception.
            raise failed.__cause__ or failed from None
        return responses[-1]


def to_langchain(fitted: list[Any], history: list[Any], originals: Sequence[BaseMessage]) -> list[Any]:
    """Gives untouched messages back as the objects they were, with what OpenAI's shape cannot hold."""
    by_content = defaultdict(list)
    for plain, original in zip(history, originals, strict=True):
        by_content[json.dumps(plain, sort_keys=True)].append(original)
    # From the end, since equal messages that are still in the prompt are the latest ones.
    newest_first = [(by_content[json.dumps(plain, sort_keys=True)] or [plain]).pop() for plain in reversed(fitted)]
    return convert_to_messages(reversed(newest_first))


if __name__ == "__main__":
    replies = (AIMessage("Noted. " + "Here is a long explanation. " * 40) for _ in range(40))
    with tempfile.TemporaryDirectory() as folder, compactd.spawn(db=Path(folder, "agent.db")) as server:
        middleware = CompactdMiddleware(server, "example/fake", context_window=8000)
        agent = create_agent(
            GenericFakeChatModel(messages=replies), middleware=[middleware], checkpointer=InMemorySaver()
        )
        config: RunnableConfig = {"configurable": {"thread_id": "demo"}}
        for number in range(1, 41):
            agent.invoke({"messages": [{"role": "user", "content": f"Tell me about ticket T-{number}."}]}, config)
        print(server.open(session_id="langchain-demo").status()["text"])
