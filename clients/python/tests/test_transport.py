"""The wrapper, behind each kind of HTTP client. The provider is a function, so no test opens a connection to it."""

import asyncio
import gzip
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import httpx2
import ollama
import openai
import pytest
from conftest import CLIENTS, SCENARIO, assistant, chat, user
from google import genai

import compactd

URL = "https://provider.test/v1/chat/completions"
KEY = "not-a-real-key"
LONG = {"model": "agent", "messages": [*chat(40), user("Last")]}
HALF_FULL = {"model": "agent", "messages": [*chat(12), user("Last")]}
OVERFLOW = {"error": {"code": "context_length_exceeded", "message": "Too long"}}


def completion(text):
    return {"choices": [{"index": 0, "message": assistant(text), "finish_reason": "stop"}]}


class Host:
    """A client behind the wrapper, used without `await` even if it is async."""

    def __init__(self, library, server, runner):
        self.library, self.server, self.runner = library, server, runner
        self.sent, self.events, self.warnings = [], [], []

    def wrap(self, provider=None, **options):
        def answer(request):
            self.sent.append(request)
            return provider(request) if provider else self.library.Response(200, json=completion("Hello"))

        defaults = {"context_window": 8000, "on_event": self.events.append, "on_warning": self.warnings.append}
        options = {**defaults, "transport": self.library.MockTransport(answer), **options}
        if self.runner:
            self.client = self.library.AsyncClient(transport=self.server.async_transport(**options))
        else:
            self.client = self.library.Client(transport=self.server.transport(**options))

    def wait(self, result):
        async def awaited():
            return await result

        return self.runner.run(awaited()) if self.runner else result

    def post(self, url=URL, **options):
        return self.wait(self.client.post(url, **options))

    def stream(self, chunks):
        """Makes a body that is pulled from the generator as it is read."""

        async def pulled():
            for chunk in chunks:
                yield chunk

        return pulled() if self.runner else chunks


@pytest.fixture(params=["httpx2", "httpx", "async httpx2", "async httpx on an asyncio server"])
def start(request, paths):
    is_async, has_async_server = request.param.startswith("async"), "asyncio" in request.param
    servers = []
    with asyncio.Runner() as runner:

        def start(**options):
            options.update(paths)
            servers.append(
                runner.run(compactd.spawn_async(**options)) if has_async_server else compactd.spawn(**options)
            )
            return Host(httpx2 if "httpx2" in request.param else httpx, servers[-1], runner if is_async else None)

        yield start
        for server in servers:
            runner.run(server.close()) if has_async_server else server.close()


@pytest.fixture
def recorded(start, tmp_path):
    """A host, and a function that returns all that its sidecar has been sent, once that holds some text."""
    recording = tmp_path / "recording"
    host = start(binary=CLIENTS / "recording-sidecar.sh", env={"RECORDING": str(recording)})

    def read(awaited):
        # The wrapper does not wait for a usage report, so it may still be on its way.
        deadline = time.monotonic() + 20
        while not (awaited in (text := recording.read_text()) and text.endswith("\n")):
            assert time.monotonic() < deadline, f"{awaited} never came"
            # What does not fit in the pipe is written only while the event loop runs.
            host.wait(asyncio.sleep(0.01)) if host.runner else time.sleep(0.01)
        return text

    return host, read


def test_a_long_request_is_fitted(start):
    host = start()
    host.wrap()
    assert host.post(json={**LONG, "seed": 2**70}, timeout=7).json() == completion("Hello")
    [sent] = host.sent
    body = json.loads(sent.content)
    assert len(body["messages"]) < 40 and body["messages"][-1] == user("Last") and body["seed"] == 2**70
    assert (sent.headers["content-length"], sent.extensions["timeout"]["read"]) == (str(len(sent.content)), 7)
    assert any(event.get("compacted") for event in host.events) and host.warnings == []


def test_other_requests_keep_their_bytes(start):
    host, long = start(), json.dumps(LONG).encode()
    host.wrap()
    for url, content, headers, warnings in [
        (URL, '{ "model":"agent",  "messages":[{"role":"user","content":"é"}] }'.encode(), {}, 0),
        ("https://provider.test/v1/embeddings", long, {}, 0),
        (URL, long, {"authorization": "AWS4-HMAC-SHA256 Credential=x"}, 0),
        (URL, long, {"content-digest": "sha-256=:x:"}, 0),
        (URL, b"not JSON", {}, 1),
        (URL, gzip.compress(long), {"content-encoding": "gzip"}, 2),
    ]:
        assert host.post(url, content=content, headers=headers).status_code == 200
        assert (host.sent[-1].content, len(host.warnings)) == (content, warnings)


def test_a_body_that_spoils_the_line_goes_out_unchanged_and_disturbs_nothing(start):
    host, long = start(), json.dumps(LONG).encode()
    host.wrap()
    pid = host.server.pid
    endings = [b',"scope":"another"', b'},"id":1,"x":{"y":1', b"}}"]
    for content in [b"", long[:100], b'{"a":"\0"}', b'{"a":"\xff"}', *(long + ending for ending in endings)]:
        host.warnings.clear()
        host.post(content=content)
        assert host.sent[-1].content == content and len(host.warnings) == 1, content[-30:]
    host.post(content=json.dumps(LONG, indent=2))
    assert len(json.loads(host.sent[-1].content)["messages"]) < 40 and host.server.pid == pid


def test_a_body_reaches_the_sidecar_unescaped_after_every_other_param(recorded):
    host, read = recorded
    host.wrap()
    body = json.dumps({"model": "agent", "messages": [user("Hello")]})
    host.post(content=body)
    line = read("context.fit").splitlines()[-1]
    assert line.endswith(f',"request":{body}}}}}')
    schemas = json.loads((CLIENTS.parent / "schemas/openrpc.json").read_text())["components"]["schemas"]
    assert json.loads(line)["params"].keys() == schemas["FitParams"]["properties"].keys()


def test_an_overflow_is_sent_again_smaller(start):
    host = start()
    refusal = {"content": gzip.compress(json.dumps(OVERFLOW).encode()), "headers": {"content-encoding": "gzip"}}
    responses = [host.library.Response(400, **refusal), host.library.Response(200)]
    host.wrap(lambda request: responses.pop(0))
    body = host.stream(iter([json.dumps(HALF_FULL).encode()]))
    assert host.post(content=body, headers={"idempotency-key": "1"}).status_code == 200
    first, second = host.sent
    assert len(second.content) < len(first.content)
    assert (first.headers["idempotency-key"], second.headers.get("idempotency-key")) == ("1", None)


@pytest.mark.parametrize(("status", "most_calls"), [(400, 5), (429, 1), (500, 1)])
def test_an_error_without_a_cure_reaches_the_sdk(start, status, most_calls):
    host = start()
    host.wrap(lambda request: host.library.Response(status, json=OVERFLOW, headers={"x-request-id": "r"}))
    response = host.post(json=LONG)
    assert (response.status_code, response.json(), response.headers["x-request-id"]) == (status, OVERFLOW, "r")
    assert len(host.sent) <= most_calls and bool(host.warnings) == (status == 400)


def test_no_credential_reaches_the_sidecar(recorded):
    host, read = recorded
    host.wrap(lambda request: host.library.Response(401, text=f"Bad keys: {KEY}-1 {KEY}-2"), summarize=True)
    url = URL.replace("//", f"//me:{KEY}-3@") + f"?key={KEY}-1"
    assert KEY in host.post(url, json=LONG, headers={"x-api-key": f"{KEY}-2"}).text
    assert all(request.headers["x-api-key"] == f"{KEY}-2" for request in host.sent) and len(host.sent) > 1
    assert KEY not in read("Bad keys")


def test_a_stream_is_not_delayed_and_its_usage_is_reported(recorded):
    host, read = recorded
    parts = [b"data: first\n\n", *[b"data: " + b"x" * 9000 + b"\n\n"] * 20, b'data: {"usage":{"prompt_tokens":9}}\n\n']
    pulled = []

    def chunks():
        for part in parts:
            pulled.append(part)
            yield part

    host.wrap(lambda request: host.library.Response(200, content=host.stream(chunks())))
    response = host.wait(host.client.send(host.client.build_request("POST", URL, json=LONG), stream=True))
    reader = response.aiter_bytes() if host.runner else response.iter_bytes()
    for count, part in enumerate(parts, 1):
        assert (host.wait(anext(reader) if host.runner else next(reader)), len(pulled)) == (part, count)
    # Like some SDKs, this host stops at the last event, without waiting for the end.
    host.wait(response.aclose() if host.runner else response.close())
    [text] = usage_reports(read)
    assert text.encode().startswith(parts[0]) and text.encode().endswith(parts[-1]) and len(text) == 64 * 1024


def test_a_compressed_reply_is_read_by_both_sides(recorded):
    host, read = recorded
    reply = json.dumps({**completion("Hello"), "usage": {"prompt_tokens": 9}})
    headers = {"content-encoding": "gzip"}
    host.wrap(lambda request: host.library.Response(200, content=gzip.compress(reply.encode()), headers=headers))
    assert host.post(json=LONG).text == reply
    assert usage_reports(read) == [reply]


def usage_reports(read):
    calls = map(json.loads, read("session.usage").splitlines())
    return [call["params"]["response"] for call in calls if call["method"] == "session.usage"]


def test_the_requests_own_model_writes_the_summary(start):
    host = start()
    host.wrap(lambda request: host.library.Response(200, json=completion(SCENARIO["summary"])), summarize=True)
    host.post(json=LONG)
    assert len(host.sent) > 1 and b"The early parts of the log are clean" in host.sent[-1].content


def test_a_dead_sidecar_is_started_again(start):
    host = start()
    host.wrap()
    os.kill(host.server.pid, signal.SIGKILL)
    host.post(json=LONG)
    assert len(json.loads(host.sent[0].content)["messages"]) < 40 and host.warnings == []


def test_without_a_sidecar_the_request_goes_out_with_one_logged_warning(start, paths, caplog):
    host = start()
    host.wrap(on_warning=None)
    paths["config"].write_text("{oops")
    os.kill(host.server.pid, signal.SIGKILL)
    host.post(json=LONG)
    host.post(json=LONG)
    assert [json.loads(request.content) for request in host.sent] == [LONG, LONG]
    assert ["goes out as it is" in record.message for record in caplog.records if record.name == "compactd"] == [True]


def test_a_misspelt_option_is_refused(start):
    with pytest.raises(TypeError, match="contextWindow"):
        start().wrap(contextWindow=8000)


@pytest.mark.parametrize("has_async_server", [False, True])
def test_cancelling_a_request_cancels_its_summary(paths, has_async_server):
    async def main():
        started, ended, sent = asyncio.Event(), asyncio.Event(), []

        async def provider(request):
            sent.append(request)
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                ended.set()

        server = await compactd.spawn_async(**paths) if has_async_server else compactd.spawn(**paths)
        client = server.async_http_client(context_window=8000, summarize=True, transport=httpx2.MockTransport(provider))
        posting = asyncio.create_task(client.post(URL, json=LONG))
        await started.wait()
        posting.cancel()
        await ended.wait()
        await server.close() if has_async_server else server.close()
        assert posting.cancelled() and not any(b'"Last"' in request.content[-30:] for request in sent)

    asyncio.run(asyncio.wait_for(main(), 20))


def test_the_environments_proxy_is_followed(paths, monkeypatch):
    def answer_once(listener):
        with listener.accept()[0] as connection:
            first_line = connection.recv(1 << 16).partition(b"\r\n")[0]
            connection.sendall(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")
            return first_line.decode()

    with socket.create_server(("127.0.0.1", 0)) as listener, compactd.spawn(**paths) as server:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", address)
        # A proxy is given the whole URL, and a server only the path.
        for no_proxy, target in [("", f"http://{address}/models"), ("127.0.0.1", "/models")]:
            monkeypatch.setenv("no_proxy", no_proxy)
            with ThreadPoolExecutor() as pool, server.http_client() as client:
                first_line = pool.submit(answer_once, listener)
                client.get(f"http://{address}/models")
                assert first_line.result() == f"GET {target} HTTP/1.1"


def ask_openai(server, options):
    client = openai.OpenAI(api_key=KEY, http_client=server.http_client(**options))
    client.chat.completions.create(model="gpt-5", messages=LONG["messages"])


def ask_anthropic(server, options):
    client = anthropic.Anthropic(api_key=KEY, http_client=server.http_client(**options))
    client.messages.create(model="claude-sonnet-4-6", max_tokens=500, messages=LONG["messages"])


def ask_gemini(server, options):
    roles = {"user": "user", "assistant": "model"}
    contents = [{"role": roles[turn["role"]], "parts": [{"text": turn["content"]}]} for turn in LONG["messages"]]
    with genai.Client(api_key=KEY, http_options={"httpx_client": server.http_client(**options)}) as client:
        client.models.generate_content(model="gemini-2.5-pro", contents=contents)


def ask_ollama(server, options):
    del options["context_window"]
    client = ollama.Client("http://provider.test", transport=server.transport(**options))
    client.chat("qwen3", LONG["messages"], options={"num_ctx": 8000})


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic, ask_gemini, ask_ollama])
def test_a_vendors_sdk_takes_the_wrapper(paths, ask):
    library, sent, warnings = httpx if ask is ask_ollama else httpx2, [], []

    def provider(request):
        sent.append(request)
        return library.Response(200, json={"message": assistant("Hello")})

    with compactd.spawn(**paths) as server:
        ask(
            server,
            {"context_window": 8000, "on_warning": warnings.append, "transport": library.MockTransport(provider)},
        )
    assert len(sent[0].content) < len(json.dumps(LONG)) / 2 and warnings == []
