"""Stands between compactd and a server, and notes what each completion sent and what the server says it read."""

import json
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from servers import direct


@dataclass
class Completion:
    text: str
    status: int
    tokens_read: int | None = None


def tokens_read(line: bytes) -> int | None:
    """The prompt's size, if this line of a stream states it."""
    data = line.removeprefix(b"data: ")
    event = json.loads(data) if data.startswith(b"{") else {}
    count: int | None = event.get("prompt_eval_count") or (event.get("usage") or {}).get("prompt_tokens")
    return count


@contextmanager
def relay(server_url: str) -> Iterator[tuple[str, list[Completion]]]:
    """Yields the URL to use in the server's place, and the list to which completions are added."""
    completions: list[Completion] = []

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"] or 0)) or None
            try:
                response = direct.open(urllib.request.Request(server_url + self.path, body))
            except urllib.error.HTTPError as refusal:
                response = refusal
            completion = Completion("", response.status)
            if body:
                completion.text = "\n".join(message["content"] for message in json.loads(body)["messages"])
                completions.append(completion)
            self.send_response_only(response.status)
            self.send_header("content-type", response.headers["content-type"])
            self.end_headers()
            with response:
                for line in response:
                    if body:
                        completion.tokens_read = tokens_read(line) or completion.tokens_read
                    self.wfile.write(line)

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", completions
        finally:
            server.shutdown()
