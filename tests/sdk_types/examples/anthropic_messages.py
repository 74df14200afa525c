"""Examples of Anthropic's Messages API. Ids that start with `call_` are those of calls that the host answers."""

from conversation import Step
from payloads import ENCRYPTED, FIXED, LINK, OUTPUT, PDF, PNG, SIGNATURE, WORDS


def reply(*blocks):
    thinking = {"type": "thinking", "thinking": "I have a plan.", "signature": SIGNATURE}
    return Step(True, [{"role": "assistant", "content": [thinking, *blocks]}])


def user(*blocks):
    return Step(False, [{"role": "user", "content": list(blocks)}])


def system(changes_state=False, **fields):
    return Step(False, [{"role": "system", **fields}], changes_state)


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def request(words):
    return Step(False, [{"role": "user", "content": words}])


def answer(words):
    return reply(text(words))


def call(call_id, words="a.txt", **fields):
    return {"type": "tool_use", "id": call_id, "name": "write", "input": {"text": words}, **fields}


def result(call_id, content="Done", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def server_call(call_id, tool, **fields):
    return {"type": "server_tool_use", "id": call_id, "name": tool, "input": {}, **fields}


def server_result(call_id, tool, content, **fields):
    return {"type": f"{tool}_tool_result", "tool_use_id": call_id, "content": content, **fields}


def server_runs(tool, *contents, name=None):
    """A call of a server tool and its result for each of the contents."""
    blocks = []
    for number, content in enumerate(contents):
        call_id = f"srvtoolu_{tool}_{number}"
        blocks += [server_call(call_id, name or tool), server_result(call_id, tool, content)]
    return blocks


def error(tool):
    return {"type": f"{tool}_tool_result_error", "error_code": "unavailable"}


def document(source, **fields):
    return {"type": "document", "source": source, "citations": {"enabled": True}, **fields}


def plain(words):
    return {"type": "text", "media_type": "text/plain", "data": words}


def search_result(words):
    return {"type": "search_result", "source": LINK, "title": "A page", "content": [text(words)]}


def cites(kind, **place):
    return text("It was checked.", citations=[{"type": kind, "cited_text": "checked", **place}])


def ran(tool, **fields):
    files = [{"type": f"{tool}_output", "file_id": "file_1"}]
    return {"type": f"{tool}_result", "stderr": "", "return_code": 0, "content": files, **fields}


def by_program(version):
    return {"caller": {"type": f"code_execution_{version}", "tool_id": "srvtoolu_program"}}


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
PDF_SOURCE = {"type": "base64", "media_type": "application/pdf", "data": PDF}
BY_LINK, BY_FILE = {"type": "url", "url": LINK}, {"type": "file", "file_id": "file_1"}
REFERENCE = {"type": "tool_reference", "tool_name": "audit"}
CHARACTERS = {"document_title": None, "start_char_index": 0, "end_char_index": len(WORDS)}
PAGES = {"document_title": None, "start_page_number": 1, "end_page_number": 2}
BLOCKS = {"start_block_index": 0, "end_block_index": 1}
DOWNLOAD = {"download_id": "d", "url": LINK}
BROWSER_STATE = {
    "type": "browser_state",
    "tabs": [{"tab_id": "t", "title": "A page", "url": LINK, "active": True}],
    "state_changes": [
        {"type": "tab_opened", "tab_id": "t"},
        {"type": "download_started", **DOWNLOAD},
        {"type": "download_completed", **DOWNLOAD},
        {"type": "download_failed", **DOWNLOAD},
    ],
}
BROWSER = {"toolset_name": "browser"}
HITS = [
    {"type": "web_search_result", "url": f"{LINK}/{number}", "title": "A page", "encrypted_content": ENCRYPTED}
    for number in range(2)
]
CITES_SECOND_HIT = cites("web_search_result_location", url=HITS[1]["url"], title=None, encrypted_index=SIGNATURE)
EDITOR = "text_editor_code_execution"
TOOL = {"name": "audit", "description": FIXED, "input_schema": {"type": "object"}}
TOOL_CHANGES = [
    {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": TOOL}},
    {"type": "tool_addition", "tool": {"type": "mcp_toolset_reference", "server_name": "files"}},
    {"type": "tool_removal", "tool": {"type": "mcp_tool_reference", "server_name": "files", "name": "delete"}},
    {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "write"}},
]

EXAMPLES = {
    "user media": [
        user(
            text(WORDS, cache_control={"type": "ephemeral"}),
            IMAGE,
            {"type": "image", "source": BY_LINK},
            {"type": "image", "source": BY_FILE},
            document(BY_LINK),
            document(BY_FILE),
            {"type": "container_upload", "file_id": "file_1"},
        )
    ],
    "cited documents": [
        user(
            document(plain(WORDS)), document(PDF_SOURCE), document({"type": "content", "content": [text("A"), IMAGE]})
        ),
        reply(
            cites("char_location", document_index=0, **CHARACTERS),
            cites("page_location", document_index=1, **PAGES),
            cites("content_block_location", document_index=2, document_title=None, **BLOCKS),
            call("call_1"),
        ),
        user(result("call_1")),
    ],
    "a document's context": [user(document(plain("A short note."), title="A note", context=WORDS))],
    "cited search results": [
        user(search_result(WORDS)),
        reply(call("call_1")),
        user(result("call_1", [search_result(OUTPUT)])),
        reply(
            cites("search_result_location", search_result_index=1, source=LINK, title=None, **BLOCKS), call("call_2")
        ),
        user(result("call_2")),
    ],
    "parallel calls": [
        reply(
            {"type": "redacted_thinking", "data": SIGNATURE},
            text(WORDS),
            call("call_1", WORDS, caller={"type": "direct"}),
            call("call_2"),
        ),
        user(result("call_1", OUTPUT, is_error=True)),
        user(result("call_2", [text(OUTPUT), IMAGE, document(PDF_SOURCE)]), text("Here they are.")),
    ],
    "running call": [
        reply(call("call_1")),
        user(result("call_1", "Started", status="running")),
        reply(call("call_2")),
        user(result("call_2"), result("call_1", OUTPUT, status="running")),
        answer("I am waiting."),
        user(result("call_1", OUTPUT, status="completed")),
    ],
    "browser": [
        reply(call("call_1", **BROWSER), call("call_2", **BROWSER)),
        user(
            result("call_1", [BROWSER_STATE], **BROWSER),
            result("call_2", [text(OUTPUT), IMAGE, BROWSER_STATE], **BROWSER),
        ),
    ],
    "the host's tool search": [reply(call("call_1")), user(result("call_1", [REFERENCE]))],
    "web search": [
        reply(*server_runs("web_search", HITS, error("web_search")), CITES_SECOND_HIT),
        request("Are you sure?"),
        reply(CITES_SECOND_HIT, call("call_1")),
        user(result("call_1")),
    ],
    "web fetch": [
        reply(
            *server_runs(
                "web_fetch",
                {"type": "web_fetch_result", "url": LINK, "content": document(plain(OUTPUT))},
                {"type": "web_fetch_result", "url": LINK, "content": document(PDF_SOURCE)},
                error("web_fetch"),
            ),
            cites("page_location", document_index=1, **PAGES),
        )
    ],
    "advisor": [
        reply(
            *server_runs(
                "advisor",
                {"type": "advisor_result", "text": OUTPUT, "stop_reason": "end_turn"},
                {"type": "advisor_redacted_result", "encrypted_content": ENCRYPTED},
                error("advisor"),
            )
        )
    ],
    "code execution": [
        reply(
            *server_runs(
                "code_execution",
                ran("code_execution", stdout=OUTPUT),
                ran("code_execution", type="encrypted_code_execution_result", encrypted_stdout=ENCRYPTED),
                error("code_execution"),
            )
        )
    ],
    "bash": [
        reply(
            *server_runs(
                "bash_code_execution",
                ran("bash_code_execution", stdout="", stderr=OUTPUT),
                error("bash_code_execution"),
            )
        )
    ],
    "text editor": [
        reply(
            *server_runs(
                EDITOR,
                {"type": f"{EDITOR}_view_result", "file_type": "text", "content": OUTPUT},
                {"type": f"{EDITOR}_view_result", "file_type": "image", "content": PNG},
                {"type": f"{EDITOR}_create_result", "is_file_update": False},
                {"type": f"{EDITOR}_str_replace_result", "lines": ["A short line", OUTPUT]},
                {**error(EDITOR), "error_message": OUTPUT},
            )
        )
    ],
    "hosted tool search": [
        reply(
            *server_runs(
                "tool_search",
                {"type": "tool_search_tool_search_result", "tool_references": [REFERENCE]},
                error("tool_search"),
                name="tool_search_tool_regex",
            )
        )
    ],
    "MCP": [
        reply(
            {"type": "mcp_tool_listing", "mcp_server_name": "files", "tools": [TOOL]},
            {"type": "mcp_tool_use", "id": "mcptoolu_1", "name": "audit", "server_name": "files", "input": {}},
            {"type": "mcp_tool_result", "tool_use_id": "mcptoolu_1", "content": [text(OUTPUT), IMAGE]},
        )
    ],
    "server result in the next reply": [
        reply(server_call("srvtoolu_1", "advisor"), call("call_1")),
        user(result("call_1")),
        reply(server_result("srvtoolu_1", "advisor", {"type": "advisor_result", "text": OUTPUT}), call("call_2")),
        user(result("call_2")),
    ],
    "server result while a call runs on": [
        reply(server_call("srvtoolu_1", "advisor"), call("call_1")),
        user(result("call_1", "Started", status="running")),
        reply(server_result("srvtoolu_1", "advisor", error("advisor")), call("call_2")),
        user(result("call_2")),
        reply(call("call_3")),
        user(result("call_3"), result("call_1")),
    ],
    "program": [
        reply(
            server_call("srvtoolu_program", "code_execution", input={"code": FIXED}),
            server_call("srvtoolu_1", "web_fetch", **by_program("20260120")),
            server_result("srvtoolu_1", "web_fetch", error("web_fetch"), **by_program("20260120")),
            call("call_1", **by_program("20260120")),
        ),
        user(result("call_1", OUTPUT)),
        reply(call("call_2", **by_program("20250825"))),
        user(result("call_2")),
        reply(server_result("srvtoolu_program", "code_execution", ran("code_execution", stdout=OUTPUT))),
    ],
    "fallback": [
        reply(
            {"type": "fallback", "from": {"model": "claude-opus-5-6"}, "to": {"model": "claude-opus-5-5"}},
            call("call_1"),
        ),
        user(result("call_1")),
    ],
    "compactions": [
        reply({"type": "compaction", "content": None}, text("That failed.")),
        request("Try again."),
        Step(
            True,
            [
                {
                    "role": "assistant",
                    "content": [{"type": "compaction", "content": FIXED, "encrypted_content": SIGNATURE}],
                }
            ],
        ),
    ],
    "system messages": [
        system(content=[text(WORDS)], clear_at="next_user_message"),
        answer("Yes."),
        system(changes_state=True, output_config={"effort": "low"}),
        request("Go on."),
        system(content="Be brief."),
        system(changes_state=True, content=TOOL_CHANGES),
        reply(call("call_1")),
        user(result("call_1")),
    ],
}
