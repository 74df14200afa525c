"""The messages that are timed, as endless steps in the `openai-chat` format."""

import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from host import ROOT, Host, Json, Step

KINDS = ("prose", "code", "Chinese", "large results")
CHINESE = (
    "我们需要 先检查 订单的 退款记录 然后 按地区 汇总 销售额 如果 数据库 连接失败 请不要 重新启动 服务 "
    "这个函数 返回的 结果 和文档 不一致 测试 已经通过 但是 还没有 部署到 生产环境 用户反馈 页面加载 太慢 "
    "可能是 缓存 没有生效 明天上午 开会讨论 下一个版本的 计划 ， ， 。 。"
)


def call_and_result(call_id: str, words: str | None, tool: str, arguments: Any, output: str) -> Step:
    function = {"name": tool, "arguments": json.dumps(arguments, ensure_ascii=False)}
    reply = {
        "role": "assistant",
        "content": words,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }
    return [reply, {"role": "tool", "tool_call_id": call_id, "content": output}]


class Generated:
    """A seeded coding agent's run, whose prose and code are cut from this repository."""

    def __init__(self, seed: int = 1) -> None:
        self._random = random.Random(seed)
        sources = sorted((ROOT / "src").rglob("*.rs"))
        self._paths = [path.relative_to(ROOT).as_posix() for path in sources]
        self._texts = {
            "code": "\n".join(path.read_text(encoding="utf-8") for path in sources),
            "prose": "\n".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("[dp]*/*.md"))),
            "Chinese": "".join(self._random.choices(CHINESE.split(), k=100_000)),
        }

    def _text(self, kind: str, usual_length: int) -> str:
        # Most messages are short, and a few are many times longer.
        source, length = self._texts[kind], 8 + int(usual_length * min(self._random.lognormvariate(0, 1), 15))
        start = self._random.randrange(max(1, len(source) - length))
        return source[start : start + length]

    def steps(self, kind: str = "code") -> Iterator[Step]:
        talk = "Chinese" if kind == "Chinese" else "prose"
        output, length = ("code", 40_000) if kind == "large results" else (kind, 200 if kind == "Chinese" else 600)
        for number in itertools.count():
            receipt = f"{self._random.getrandbits(48):012x}"
            if number % 10 == 0:
                answer = [{"role": "assistant", "content": self._text(talk, 300)}] if number else []
                yield [*answer, {"role": "user", "content": self._text(talk, 120)}]
                continue
            tool, arguments = self._random.choice([("read", {}), ("edit", {"new_text": self._text("code", 200)})])
            arguments = {"path": self._random.choice(self._paths), **arguments}
            result = f"{self._text(output, length)}\nreceipt r{receipt}"
            yield call_and_result(f"call_{receipt}", self._text(talk, 60), tool, arguments, result)

    def chat(self) -> Iterator[Step]:
        while True:
            yield [
                {"role": "user", "content": self._text("prose", 120)},
                {"role": "assistant", "content": self._text("prose", 600)},
            ]


class Recorded:
    """A transcript's words, calls and results, again and again. Reasoning and media are left out."""

    def __init__(self, transcript: Path, folder: Path) -> None:
        self._messages: list[Json] = []
        with Host(folder / "recorded.db") as host:
            host.call("session.import", path=str(transcript.resolve()))
            start = 1
            while start:
                page = host.call("history.get", **{"from": start})
                self._messages += [entry["message"] for entry in page["messages"]]
                start = page.get("next")

    def steps(self) -> Iterator[Step]:
        calls: list[Json] = []
        words, numbers = "", itertools.count()
        yield [{"role": "user", "content": "Go on."}]
        for message in itertools.cycle(self._messages):
            for kind, value in parts(message):
                if kind == "call":
                    calls.append(value)
                elif kind == "assistant":
                    words += value
                elif kind == "result" and calls:
                    call = calls.pop(0)
                    arguments: Any = next((call[key] for key in ("arguments", "input", "args") if key in call), {})
                    arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
                    tool = call.get("name") or call.get("toolName") or "tool"
                    yield call_and_result(f"call_{next(numbers)}", words or None, tool, arguments, value)
                    words = ""
                elif kind == "user":
                    yield [{"role": "assistant", "content": words or "Done."}, {"role": "user", "content": value}]
                    calls, words = [], ""


def parts(message: Json) -> Iterator[tuple[str, Any]]:
    """A message of any format as `user`, `assistant`, `call` and `result` parts."""
    kind, role = message.get("type", ""), message.get("role")
    content = message.get("content") or message.get("parts") or []
    if kind.endswith("_output") or role in ("tool", "toolResult"):
        yield "result", text_of(message.get("output", content))
    elif kind.endswith("_call"):
        yield "call", message
    elif role in ("user", "assistant", "model"):
        for block in [{"text": content}] if isinstance(content, str) else content:
            if block.get("type") in ("tool_use", "toolCall", "tool-call") or "functionCall" in block:
                yield "call", block.get("functionCall", block)
            elif block.get("type") == "tool_result" or "functionResponse" in block:
                yield "result", text_of(block.get("content", block))
            elif block.get("text"):
                yield "user" if role == "user" else "assistant", block["text"]
        yield from (("call", call.get("function", call)) for call in message.get("tool_calls") or [])


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text") or text_of(block.get("output", "")) for block in content)
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
