#!/usr/bin/env python3
"""A strict stand-in for OpenAI (Chat and Responses) and Anthropic, on loopback. README.md says how to use it."""

import argparse
import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from apis import APIS, Api, Call, Json, Prompt, Refused, Reply

KEY = "mock-key"
TOOL = "read_page"
TASK = re.compile(r"TASK (?P<name>[\w-]+) STEPS (?P<steps>\d+)(?: OVERFLOW (?P<overflow>\d+))?")
# A summary has text under each heading, so only the request for one has two headings in a row.
LIST_OF_HEADINGS = re.compile(r"(?:^## .+\n?){2,}", re.MULTILINE)


def count_tokens(text: str) -> int:
    """Comes near a real tokenizer on ordinary words."""
    return len(re.findall(r"\w{1,8}|[^\w\s]", text))


@dataclass
class Model:
    """Decides what each request gets, and keeps a record of it."""

    window: int
    requests: list[Json] = field(default_factory=list)
    #: For each task that has had its forced overflow, the size of the request that was refused.
    overflowed: dict[str, int] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, api: Api, headers: dict[str, str], body: Json) -> Reply:
        record: Json = {"format": api.format, "headers": headers, "body": body, "status": 200}
        with self.lock:
            self.requests.append(record)
            try:
                api.check_key(headers, KEY)
                return self.reply(api, api.read(body), record)
            except Refused as refused:
                record.update(status=refused.status, error=str(refused))
                raise

    def reply(self, api: Api, prompt: Prompt, record: Json) -> Reply:
        tokens = count_tokens(prompt.text) + 3 * len(prompt.messages)
        tasks = list(TASK.finditer(prompt.text))
        headings = LIST_OF_HEADINGS.search(f"{prompt.system}\n{prompt.messages[-1]}")
        wants_summary = headings or "</transcript>" in prompt.messages[-1]
        kind = "summary" if wants_summary else "task" if tasks and TOOL in prompt.tools else "other"
        record.update(kind=kind, tokens=tokens, tasks=sorted({task["name"] for task in tasks}))

        call = None
        if headings:
            text = "".join(f"{line}\nThe pages were read in order, as asked.\n\n" for line in headings[0].splitlines())
        elif wants_summary:
            text = "The pages were read in order, as asked. Each of them shows that the stock is still low."
        elif kind == "other":
            text = "Hello."
        else:
            name, steps, overflow = tasks[-1].groups()
            pages = [call.arguments["page"] for call in prompt.calls if call.arguments.get("task") == name]
            step = pages[-1] + 1 if pages else 1
            record.update(task=name, step=step)
            if overflow and step == int(overflow) and tokens >= self.overflowed.setdefault(name, tokens):
                raise api.overflow(tokens, prompt.allowance, tokens * 9 // 10)
            if step <= int(steps):
                text = f"I will read page {step}."
                call = Call(f"{api.call_prefix}_{uuid.uuid4().hex[:24]}", TOOL, {"task": name, "page": step})
            else:
                text = f"Finished {name} after {steps} pages."

        if tokens + (prompt.allowance if api.counts_allowance else 0) > self.window:
            raise api.overflow(tokens, prompt.allowance, self.window)
        output = text + (f"{call.name} {json.dumps(call.arguments)}" if call else "")
        return Reply(text, call, tokens, count_tokens(output))


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    model: Model


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        if self.path != "/mock/requests":
            return self.send_json(404, {"error": {"message": "Not found"}})
        with self.server.model.lock:
            self.send_json(200, self.server.model.requests)

    def do_POST(self) -> None:
        content = self.read_body()
        api = APIS.get(self.path.partition("?")[0])
        if not api:
            return self.send_json(404, {"error": {"message": "Not found"}})
        try:
            body = json.loads(content)
        except ValueError:
            return self.send_json(400, api.error(Refused("We could not parse the JSON body of your request.")))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            reply = self.server.model.answer(api, headers, body)
        except Refused as refused:
            return self.send_json(refused.status, api.error(refused))
        if body.get("stream"):
            self.send_events(api.stream(body, reply))
        else:
            self.send_json(200, api.whole(body, reply))

    def read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return content

    def send_json(self, status: int, value: Any) -> None:
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def send_events(self, events: list[str]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        # An empty chunk ends the response.
        for chunk in [*map(str.encode, events), b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, format: str, *args: Any) -> None:
        """Tests read /mock/requests instead."""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=16_000, help="the context window of every model, in tokens")
    window = parser.parse_args().window
    server = Server(("127.0.0.1", 0), Handler)
    server.model = Model(window)
    print(server.server_address[1], flush=True)
    server.serve_forever()
