"""Each host as its users would write it, with the HTTP client as the only trace of compactd.

A host takes the provider's URL and the HTTP clients, and returns `ask(history, text)`. That runs the framework's own
tool loop, and returns the answer and the new history.
"""

import asyncio

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

KEY = "mock-key"
SYSTEM = "You read pages for the user."
CLAUDE, GPT = "claude-sonnet-4-6", "gpt-6.1-sol"
MAX_TOKENS = 1000


def read_page(task: str, page: int) -> str:
    """Read one page."""
    return f"Page {page} of {task}. " + "The river ran past the old mill and on to the sea. " * 80


def langchain_agent(model):
    return create_agent(model, tools=[read_page], system_prompt=SYSTEM)


def langchain_invoke(url, client, async_client):
    agent = langchain_agent(ChatOpenAI(model=GPT, base_url=f"{url}/v1", api_key=KEY, http_client=client))

    async def ask(history, text):
        state = await asyncio.to_thread(agent.invoke, {"messages": [*history, ("user", text)]})
        return state["messages"][-1].text, state["messages"]

    return ask


def langchain_ainvoke(url, client, async_client):
    model = ChatAnthropic(
        model=CLAUDE, base_url=url, api_key=KEY, max_tokens=MAX_TOKENS, streaming=True, http_async_client=async_client
    )
    agent = langchain_agent(model)

    async def ask(history, text):
        state = await agent.ainvoke({"messages": [*history, ("user", text)]})
        return state["messages"][-1].text, state["messages"]

    return ask


def pydantic_ai_agent(model, **settings):
    agent = pydantic_ai.Agent(model, instructions=SYSTEM, tools=[read_page], model_settings=settings)

    async def ask(history, text):
        limits = pydantic_ai.UsageLimits(request_limit=100)
        result = await agent.run(text, message_history=history, usage_limits=limits)
        return result.output, result.all_messages()

    return ask


def pydantic_ai_openai(url, client, async_client):
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key=KEY, http_client=async_client)
    return pydantic_ai_agent(OpenAIResponsesModel(GPT, provider=provider))


def pydantic_ai_anthropic(url, client, async_client):
    provider = AnthropicProvider(base_url=url, api_key=KEY, http_client=async_client)
    # With this setting, the framework moves a cache marker of its own on each turn.
    settings = {"max_tokens": MAX_TOKENS, "anthropic_cache_messages": True}
    return pydantic_ai_agent(AnthropicModel(CLAUDE, provider=provider), **settings)


def openai_agents(url, client, async_client):
    model = agents.OpenAIResponsesModel(GPT, AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY, http_client=async_client))
    agent = agents.Agent("Reader", instructions=SYSTEM, model=model, tools=[agents.function_tool(read_page)])

    async def ask(history, text):
        result = agents.Runner.run_streamed(agent, [*history, {"role": "user", "content": text}], max_turns=100)
        async for _ in result.stream_events():
            pass
        return result.final_output, result.to_input_list()

    return ask


HOSTS = [langchain_invoke, langchain_ainvoke, pydantic_ai_openai, pydantic_ai_anthropic, openai_agents]
