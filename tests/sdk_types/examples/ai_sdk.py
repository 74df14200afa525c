"""Examples of the AI SDK, for each provider package. Ids that start with `call_` are those of calls that the host runs.

A tool with the name of one of the package's own, such as `applyPatch`, is given to the SDK as that tool.
"""

from conversation import Step
from examples import anthropic_messages as claude
from examples import openai_responses as gpt
from payloads import ENCRYPTED, FIXED, LINK, OUTPUT, PDF, PNG, PNG_URL, SIGNATURE, SKETCH_PNG, WAV_URL, WORDS


def options(provider, **values):
    return {"providerOptions": {provider: values}}


def reply(*parts):
    return Step(True, [{"role": "assistant", "content": list(parts)}])


def host(role, *parts):
    return Step(False, [{"role": role, "content": list(parts)}])


def system(words, **fields):
    return Step(False, [{"role": "system", "content": words, **fields}], changes_state=bool(fields))


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def request(words):
    return Step(False, [{"role": "user", "content": words}])


def answer(words):
    return reply(text(words))


def call(call_id, tool="write", arguments=None, **fields):
    arguments = {} if arguments is None else arguments
    return {"type": "tool-call", "toolCallId": call_id, "toolName": tool, "input": arguments, **fields}


def result(call_id, tool="write", value="Done", kind="text", **fields):
    output = {"type": kind, "value": value}
    return {"type": "tool-result", "toolCallId": call_id, "toolName": tool, "output": output, **fields}


def file(mime, data, **fields):
    return {"type": "file", "mediaType": mime, "data": data, **fields}


def approval(call_id):
    return {"type": "tool-approval-request", "approvalId": f"approval_{call_id[-1]}", "toolCallId": call_id}


def decision(call_id, approved, **fields):
    return {"type": "tool-approval-response", "approvalId": f"approval_{call_id[-1]}", "approved": approved, **fields}


def denied(call_id, reason, tool="write", **fields):
    return {**result(call_id, tool), "output": {"type": "execution-denied", "reason": reason, **fields}}


def hosted(tool, arguments, *values, **fields):
    """A call of a tool that the provider runs, and its result, for each of the values."""
    parts = []
    for number, value in enumerate(values):
        call_id = f"hosted_{tool}_{number}"
        parts += [
            call(call_id, tool, arguments, providerExecuted=True, **fields),
            result(call_id, tool, value, "json", **fields),
        ]
    return parts


def gpt_item(item_id, **values):
    return options("openai", itemId=item_id, **values)


def gpt_reply(*parts):
    item_id = f"rs_{next(gpt.numbers)}"
    return reply(
        {"type": "reasoning", "text": "I have a plan.", **gpt_item(item_id, reasoningEncryptedContent=SIGNATURE)},
        *parts,
    )


def gpt_tool(tool, arguments, value):
    """A call of one of OpenAI's own tools that the host runs, and its result."""
    return [
        gpt_reply(call("call_1", tool, arguments, **gpt_item("item_1"))),
        host("tool", result("call_1", tool, value, "json")),
    ]


def claude_reply(*parts):
    return reply({"type": "reasoning", "text": "I have a plan.", **options("anthropic", signature=SIGNATURE)}, *parts)


def claude_tool(tool, arguments):
    return [claude_reply(call("call_1", tool, arguments)), host("tool", result("call_1", tool, OUTPUT))]


def fetched(source):
    document = {"type": "document", "title": None, "source": source}
    return {"type": "web_fetch_result", "url": LINK, "retrievedAt": None, "content": document}


UPLOADED = {"openai": "file-1", "anthropic": "file_1"}
SHELL_OUTPUT = {"output": [{"stdout": OUTPUT, "stderr": "", "outcome": {"type": "exit", "exitCode": 0}}]}
BY_GPTS_PROGRAM = options("openai", caller={"type": "program", "callerId": "program_1"})
VIDEO_SPAN = {"type": "read", "startSeconds": 0, "endSeconds": 2, "modalities": ["frames", "audio"]}
FRAMES = {"frames": [{"timestampSeconds": 0, "imageUrl": PNG_URL}], "audio": {"startSeconds": 0, "audioUrl": WAV_URL}}

FOR_OPENAI = {
    "user media": [
        host(
            "user",
            text(WORDS),
            {"type": "image", "image": PNG},
            file("image", {"type": "data", "data": PNG}),
            file("image/png", {"type": "url", "url": PNG_URL}),
            file("application/pdf", PDF, filename="a.pdf"),
            file("application/pdf", {"type": "reference", "reference": UPLOADED}),
        )
    ],
    "parallel calls": [
        gpt_reply(
            text(WORDS, **gpt_item("msg_1")), call("call_1", "write", {"text": WORDS}), call("call_2"), call("call_3")
        ),
        host("tool", result("call_1", value={"rows": [OUTPUT]}, kind="json")),
        host(
            "tool",
            result("call_2", value=OUTPUT, kind="error-text"),
            result("call_3", value=[OUTPUT], kind="error-json"),
        ),
    ],
    "media in a result": [
        gpt_reply(call("call_1")),
        host(
            "tool",
            result(
                "call_1",
                kind="content",
                value=[
                    text(OUTPUT),
                    file("image/png", {"type": "data", "data": PNG}),
                    {"type": "file-data", "mediaType": "application/pdf", "data": PDF},
                    {"type": "file-url", "mediaType": "application/pdf", "url": LINK},
                    {"type": "file-id", "fileId": "file-1"},
                    {"type": "file-reference", "providerReference": UPLOADED},
                    {"type": "image-data", "mediaType": "image/png", "data": PNG},
                    {"type": "image-url", "url": LINK},
                    {"type": "image-file-id", "fileId": "file-1"},
                    {"type": "image-file-reference", "providerReference": UPLOADED},
                ],
            ),
        ),
    ],
    "changes of configuration": [
        system(WORDS),
        answer("Yes."),
        system("", **options("openai", reasoningEffortUpdate="low")),
        request("Go on."),
    ],
    "custom tool": [
        gpt_reply(call("call_1", "customTool", WORDS, **gpt_item("item_1"))),
        host("tool", result("call_1", "customTool", OUTPUT)),
    ],
    "shell": gpt_tool("shell", {"action": {"commands": ["ls", WORDS]}}, SHELL_OUTPUT),
    "local shell": gpt_tool(
        "localShell", {"action": {"type": "exec", "command": ["echo", WORDS], "env": {}}}, {"output": OUTPUT}
    ),
    "patch": [
        gpt_reply(
            call(
                "call_1",
                "apply_patch",
                {"callId": "call_1", "operation": {"type": "create_file", "path": "a", "diff": WORDS}},
            )
        ),
        host("tool", result("call_1", "apply_patch", {"status": "failed", "output": OUTPUT}, "json")),
    ],
    "computer": gpt_tool(
        "computer",
        {
            "actions": [{"type": "wait"}, {"type": "type", "text": WORDS}],
            "pendingSafetyChecks": [],
            "status": "completed",
        },
        {"output": {"type": "computer_screenshot", "imageUrl": PNG_URL}},
    ),
    "the host's tool search": gpt_tool(
        "toolSearch", {"arguments": {"query": WORDS}, "call_id": "call_1"}, {"tools": [gpt.TOOL]}
    ),
    "hosted tool search": [
        gpt_reply(*hosted("toolSearch", {"arguments": {}}, {"tools": [gpt.TOOL]}, **gpt_item("item_1")))
    ],
    "video": gpt_tool(
        "videoRead", {**VIDEO_SPAN, "execution": "client", "videoId": "v"}, {"type": "read", "output": FRAMES}
    ),
    "hosted shell": [gpt_reply(*hosted("shell", {"action": {"commands": ["ls"]}}, SHELL_OUTPUT, **gpt_item("item_1")))],
    "code interpreter": [
        gpt_reply(
            *hosted(
                "codeInterpreter", {"code": "1", "containerId": "c"}, {"outputs": [{"type": "logs", "logs": OUTPUT}]}
            )
        )
    ],
    "web search": [
        gpt_reply(
            *hosted(
                "webSearch", {}, {"action": {"type": "search"}, "results": [{"type": "textResult", "snippet": OUTPUT}]}
            ),
            *hosted("webSearchPreview", {}, {"action": {"type": "openPage", "url": LINK}}),
        )
    ],
    "program": [
        gpt_reply(
            call(
                "program_1", "programmaticToolCalling", {"code": FIXED, "fingerprint": SIGNATURE}, providerExecuted=True
            ),
            call("call_1", **BY_GPTS_PROGRAM),
        ),
        host("tool", result("call_1", value=OUTPUT, **BY_GPTS_PROGRAM)),
        gpt_reply(call("call_2", **BY_GPTS_PROGRAM)),
        host("tool", result("call_2", **BY_GPTS_PROGRAM)),
        gpt_reply(result("program_1", "programmaticToolCalling", {"result": OUTPUT, "status": "completed"}, "json")),
    ],
    "compaction": [
        gpt_reply(text("Done.")),
        request("Go on."),
        gpt_reply(
            {"type": "custom", "kind": "openai.compaction", **gpt_item("plain_1", encryptedContent=ENCRYPTED)},
            call("call_1"),
        ),
        host("tool", result("call_1")),
    ],
}

#: The package sends these only as references to the items that OpenAI has stored.
FOR_OPENAI_WITH_STORE = {
    "file search": [
        gpt_reply(
            *hosted(
                "fileSearch",
                {},
                {
                    "queries": ["depot"],
                    "results": [{"attributes": {}, "fileId": "f", "filename": "a", "score": 1, "text": OUTPUT}],
                },
            )
        )
    ],
    "image generation": [gpt_reply(*hosted("imageGeneration", {}, {"result": PNG}))],
    "MCP approval": [
        gpt_reply(call("hosted_1", "mcp", providerExecuted=True), approval("hosted_1")),
        host("tool", decision("hosted_1", True, providerExecuted=True)),
        gpt_reply(
            result(
                "hosted_1",
                "mcp",
                {"type": "call", "serverLabel": "s", "name": "n", "arguments": "{}", "output": OUTPUT},
                "json",
            ),
            call("call_1"),
        ),
        host("tool", result("call_1")),
    ],
    "MCP denial": [
        gpt_reply(call("hosted_1", "mcp", providerExecuted=True), approval("hosted_1")),
        host("tool", decision("hosted_1", False, providerExecuted=True)),
        host("tool", denied("hosted_1", OUTPUT, "mcp", **options("openai", approvalId="approval_1"))),
    ],
}

BY_CLAUDES_PROGRAM = options("anthropic", caller={"type": "code_execution_20260120", "toolId": "srvtoolu_1"})
HITS = [
    {"type": "web_search_result", "url": hit["url"], "title": "A page", "pageAge": None, "encryptedContent": ENCRYPTED}
    for hit in claude.HITS
]
CITES_SECOND_HIT = text("It was checked.", **options("anthropic", citations=claude.CITES_SECOND_HIT["citations"]))
LINES = {"num_lines": None, "start_line": None, "total_lines": None}

FOR_ANTHROPIC = {
    "text file": [host("user", file("text/plain", {"type": "text", "text": WORDS}))],
    "approvals": [
        claude_reply(call("call_1", "write", {"text": WORDS}), call("call_2"), approval("call_1"), approval("call_2")),
        host("tool", decision("call_1", True), decision("call_2", False)),
        host("tool", result("call_1", value=OUTPUT), denied("call_2", OUTPUT)),
    ],
    "running call": [
        claude_reply(call("call_1")),
        host("tool", result("call_1", value="Started", **options("anthropic", status="running"))),
        claude_reply(call("call_2", "wait")),
        host("tool", result("call_2", "wait")),
        answer("I am waiting."),
        host("tool", result("call_1", value=OUTPUT, **options("anthropic", status="completed"))),
    ],
    "system messages": [
        system(
            "",
            **options(
                "anthropic",
                toolChanges=[
                    {
                        "type": "tool_addition",
                        "tool": {
                            "type": "function",
                            "name": "audit",
                            "description": FIXED,
                            "inputSchema": {"type": "object"},
                        },
                    }
                ],
            ),
        ),
        answer("Yes."),
        system("", **options("anthropic", effort="low")),
        request("Go on."),
    ],
    "the host's tool search": [
        claude_reply(call("call_1")),
        host(
            "tool",
            result(
                "call_1",
                kind="content",
                value=[
                    text(OUTPUT),
                    {"type": "custom", **options("anthropic", type="tool-reference", toolName="audit")},
                ],
            ),
        ),
    ],
    "bash": claude_tool("bash", {"command": WORDS}),
    "computer": claude_tool("computer", {"action": "type", "text": WORDS}),
    "computer toolset": claude_tool("computerToolset", {"action": "type", "text": WORDS}),
    "memory": claude_tool("memory", {"command": "create", "path": "/memories/a", "file_text": WORDS}),
    "text editor": claude_tool("textEditor", {"command": "create", "path": "a", "file_text": WORDS}),
    "web search": [claude_reply(*hosted("webSearch", {"query": "depot"}, HITS), CITES_SECOND_HIT)],
    "web fetch": [
        claude_reply(
            *hosted(
                "webFetch",
                {"url": LINK},
                fetched({"type": "text", "mediaType": "text/plain", "data": OUTPUT}),
                fetched({"type": "base64", "mediaType": "application/pdf", "data": PDF}),
            )
        )
    ],
    "advisor": [
        claude_reply(
            *hosted(
                "advisor",
                {},
                {"type": "advisor_result", "text": OUTPUT},
                {"type": "advisor_redacted_result", "encryptedContent": ENCRYPTED, "stopReason": "end_turn"},
                {"type": "advisor_tool_result_error", "errorCode": "unavailable"},
            )
        )
    ],
    "code execution": [
        claude_reply(
            *hosted(
                "codeExecution",
                {"type": "bash_code_execution", "command": "ls"},
                claude.ran("bash_code_execution", stdout=OUTPUT),
                {"type": "text_editor_code_execution_view_result", "file_type": "image", "content": PNG, **LINES},
            )
        )
    ],
    "hosted tool search": [
        claude_reply(
            *hosted(
                "toolSearchRegex",
                {"pattern": "a"},
                [{"type": "tool_reference", "toolName": f"tool_{number}"} for number in range(60)],
            ),
            *hosted("toolSearchBm25", {"query": "audit"}, [{"type": "tool_reference", "toolName": "audit"}]),
        )
    ],
    "MCP": [
        claude_reply(
            {
                "type": "custom",
                "kind": "anthropic.fallback",
                **options("anthropic", type="fallback", to={"model": "b"}, **{"from": {"model": "a"}}),
            },
            *hosted(
                "mcpAudit",
                {},
                [text(OUTPUT)],
                [claude.IMAGE],
                **options("anthropic", type="mcp-tool-use", serverName="files"),
            ),
        )
    ],
    "program": [
        claude_reply(
            call(
                "srvtoolu_1", "codeExecution", {"type": "programmatic-tool-call", "code": FIXED}, providerExecuted=True
            ),
            call("call_1", **BY_CLAUDES_PROGRAM),
        ),
        host("tool", result("call_1", value=OUTPUT)),
        claude_reply(call("call_2", **BY_CLAUDES_PROGRAM)),
        host("tool", result("call_2")),
        claude_reply(result("srvtoolu_1", "codeExecution", claude.ran("code_execution", stdout=OUTPUT), "json")),
    ],
    "compaction": [
        reply(text(FIXED, **options("anthropic", type="compaction")), call("call_1")),
        host("tool", result("call_1")),
    ],
}

SIGNED = options("google", thoughtSignature=SIGNATURE)


def gemini_tool(tool, tool_type):
    identity = options(
        "google", serverToolCallId=f"hosted_{tool}", serverToolType=tool_type, thoughtSignature=SIGNATURE
    )
    return hosted(tool, {}, {"found": FIXED}, **identity)


FOR_GOOGLE = {
    "call": [
        reply(
            {"type": "reasoning", "text": "I have a plan.", **SIGNED},
            call("call_1", "write", {"text": WORDS}, **SIGNED),
            call("call_2"),
        ),
        host("tool", result("call_1", value=OUTPUT), result("call_2")),
    ],
    "generated image": [
        reply(
            {"type": "reasoning-file", "mediaType": "image/png", "data": {"type": "data", "data": SKETCH_PNG}},
            file("image/png", PNG, **SIGNED),
        )
    ],
    "code execution": [
        reply(
            *hosted(
                "code_execution", {"language": "PYTHON", "code": FIXED}, {"outcome": "OUTCOME_OK", "output": OUTPUT}
            )
        )
    ],
    "server tools": [
        reply(
            *gemini_tool("googleSearch", "GOOGLE_SEARCH_WEB"),
            *gemini_tool("googleMaps", "GOOGLE_MAPS"),
            *gemini_tool("urlContext", "URL_CONTEXT"),
            *gemini_tool("fileSearch", "FILE_SEARCH"),
        )
    ],
}
