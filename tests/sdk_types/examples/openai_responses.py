"""Examples of OpenAI's Responses API. Ids that start with `call_` are those of calls that the host answers."""

import json
from itertools import count

from conversation import Step
from payloads import (
    ENCRYPTED,
    FIXED,
    FIXED_PNG_URL,
    LINK,
    OUTPUT,
    PDF_URL,
    PNG,
    PNG_URL,
    SIGNATURE,
    WAV_URL,
    WORDS,
)

numbers = count(1)
DONE = {"status": "completed"}
NOON = "2027-01-01T12:00:00Z"
BY_PROGRAM = {"caller": {"type": "program", "caller_id": "program_1"}}
TOOL = {"type": "function", "name": "audit", "description": FIXED, "parameters": {}, "strict": False}
MCP = {"name": "delete", "server_label": "files", "arguments": "{}"}


def item(kind, **fields):
    """An item that the model made, with the id that ties it to the reasoning before it."""
    return {"type": kind, "id": f"{'fc' if kind == 'function_call' else 'item'}_{next(numbers)}", **fields}


def reply(*items):
    summary = [{"type": "summary_text", "text": "I have a plan."}]
    content = [{"type": "reasoning_text", "text": "This is the plan."}]
    return Step(True, [item("reasoning", summary=summary, content=content, encrypted_content=SIGNATURE), *items])


def host(*items, changes_state=False):
    return Step(False, list(items), changes_state)


def says(*blocks, **fields):
    return item("message", role="assistant", content=list(blocks), **DONE, **fields)


def output_text(words, *annotations):
    return {"type": "output_text", "text": words, "annotations": list(annotations)}


def input_text(words):
    return {"type": "input_text", "text": words}


def request(words):
    return host({"role": "user", "content": words})


def answer(words):
    return reply(says(output_text(words)))


def call(call_id, words="a.txt", **fields):
    return item("function_call", call_id=call_id, name="write", arguments=json.dumps({"text": words}), **fields)


def output(call_id, content="Done", kind="function_call_output", **fields):
    return {"type": kind, "call_id": call_id, "output": content, **fields}


def patch(call_id, **operation):
    return item("apply_patch_call", call_id=call_id, operation={"path": "a.txt", **operation}, **DONE)


def video_read(call_id, **fields):
    span = {"start_seconds": 0, "end_seconds": 2, "modalities": ["frames", "audio"]}
    return item("video_read_call", call_id=call_id, **span, **DONE, **fields)


def frames(image_url):
    return {
        "frames": [{"image_url": image_url, "timestamp_seconds": 0}],
        "audio": {"audio_url": WAV_URL, "start_seconds": 0},
    }


MEDIA = [
    {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
    {"type": "input_file", "file_data": PDF_URL, "filename": "a.pdf"},
]
AUDIO = [
    {"type": "input_audio", "audio_url": WAV_URL, "format": {"type": "audio/wav"}},
    {"type": "input_audio", "file_id": "file-1", "format": {"type": "audio/pcm", "sample_rate": 24000}},
]
SPAN = {"start_index": 0, "end_index": len(WORDS)}
ANNOTATIONS = [
    {"type": "file_citation", "file_id": "file-1", "filename": "a.txt", "index": 0},
    {"type": "url_citation", "url": LINK, "title": "A page", **SPAN},
    {"type": "container_file_citation", "container_id": "c", "file_id": "file-1", "filename": "a.txt", **SPAN},
    {"type": "file_path", "file_id": "file-1", "index": 0},
]
POINT = {"x": 1, "y": 2}
ACTIONS = [
    {"type": "click", "button": "left", **POINT},
    {"type": "double_click", "keys": None, **POINT},
    {"type": "drag", "path": [POINT, POINT]},
    {"type": "keypress", "keys": ["ENTER"]},
    {"type": "move", **POINT},
    {"type": "screenshot"},
    {"type": "scroll", "scroll_x": 0, "scroll_y": 9, **POINT},
    {"type": "type", "text": WORDS},
    {"type": "wait"},
]
SAFETY_CHECKS = [{"id": "check_1", "code": "sensitive_domain", "message": "Is this allowed?"}]
SHELL_OUTPUT = [
    {"stdout": OUTPUT, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}},
    {"stdout": "", "stderr": OUTPUT, "outcome": {"type": "timeout"}},
]
VIDEO = {"duration_seconds": 9.5, "has_audio": True, "height": 480, "width": 640}
CLIENT, SERVER = {"execution": "client"}, {"execution": "server"}

EXAMPLES = {
    "system messages": [
        host({"type": "message", "role": "system", "content": [input_text(WORDS)], **DONE}),
        answer("Yes."),
        host({"role": "developer", "content": WORDS}),
    ],
    "user media": [host({"type": "message", "role": "user", "content": [input_text(WORDS), *MEDIA, *AUDIO]})],
    "annotated text": [
        reply(says(output_text(WORDS, *ANNOTATIONS), phase="commentary"), call("call_1")),
        host(output("call_1")),
    ],
    "refusal": [reply(says({"type": "refusal", "refusal": WORDS}), call("call_1")), host(output("call_1"))],
    "replies with no reasoning": [
        Step(True, [{"role": "assistant", "content": WORDS, "phase": "commentary"}]),
        request("Go on."),
        Step(True, [{**says({"type": "refusal", "refusal": WORDS}, phase="commentary"), "id": "plain_1"}]),
    ],
    "parallel calls": [
        reply(call("call_1", WORDS, caller={"type": "direct"}), call("call_2", namespace="files")),
        host(output("call_1", OUTPUT)),
        host(output("call_2", [input_text(OUTPUT), *MEDIA, *AUDIO])),
    ],
    "custom call": [
        reply(item("custom_tool_call", call_id="call_1", name="run", input=WORDS)),
        host(output("call_1", [input_text(OUTPUT), *MEDIA], "custom_tool_call_output")),
    ],
    "async call": [
        reply(call("call_1", **{"async": True})),
        request("Meanwhile, do something else."),
        reply(call("call_2")),
        host(output("call_2")),
        answer("I am waiting."),
        host(output("call_1", OUTPUT)),
    ],
    "output that answers no call": [host({"type": "function_call_output", "name": "notify", "output": OUTPUT})],
    "computer": [
        reply(item("computer_call", call_id="call_1", actions=ACTIONS, pending_safety_checks=SAFETY_CHECKS, **DONE)),
        host(
            output(
                "call_1",
                {"type": "computer_screenshot", "image_url": PNG_URL},
                "computer_call_output",
                acknowledged_safety_checks=SAFETY_CHECKS,
            )
        ),
        reply(item("computer_call", call_id="call_2", action=ACTIONS[7], pending_safety_checks=[], **DONE)),
        host(output("call_2", {"type": "computer_screenshot", "file_id": "file-1"}, "computer_call_output")),
    ],
    "local shell": [
        reply(
            item(
                "local_shell_call",
                call_id="call_1",
                action={"type": "exec", "command": ["echo", WORDS], "env": {}},
                **DONE,
            )
        ),
        host({"type": "local_shell_call_output", "id": "call_1", "output": OUTPUT}),
    ],
    "shell": [
        reply(item("shell_call", call_id="call_1", action={"commands": ["ls", WORDS]}, environment={"type": "local"})),
        host(output("call_1", SHELL_OUTPUT, "shell_call_output", max_output_length=9000)),
    ],
    "hosted shell": [
        reply(
            item(
                "shell_call",
                call_id="hosted_1",
                action={"commands": ["ls"]},
                environment={"type": "container_reference", "container_id": "c"},
            ),
            item("shell_call_output", call_id="hosted_1", output=SHELL_OUTPUT),
            call("call_1"),
        ),
        host(output("call_1")),
    ],
    "patches": [
        reply(
            patch("call_1", type="create_file", diff=WORDS),
            patch("call_2", type="update_file", diff=WORDS),
            patch("call_3", type="delete_file"),
        ),
        host(
            output("call_1", OUTPUT, "apply_patch_call_output", status="failed"),
            output("call_2", None, "apply_patch_call_output", **DONE),
            {"type": "apply_patch_call_output", "call_id": "call_3", **DONE},
        ),
    ],
    "file search": [
        reply(item("file_search_call", queries=["depot"], results=[{"file_id": "file-1", "text": OUTPUT}] * 2, **DONE))
    ],
    "web search": [
        reply(
            item(
                "web_search_call",
                action={"type": "search", "query": "depot", "sources": [{"type": "url", "url": LINK}]},
                results=[
                    {
                        "type": "image_result",
                        "caption": None,
                        "image_url": LINK,
                        "source_website_url": LINK,
                        "thumbnail_url": None,
                    },
                    {"type": "text_result", "snippet": OUTPUT, "title": "A page", "url": LINK},
                ],
                **DONE,
            ),
            item("web_search_call", action={"type": "open_page", "url": LINK}, **DONE),
            item("web_search_call", action={"type": "find_in_page", "pattern": "depot", "url": LINK}, **DONE),
        )
    ],
    "image generation": [reply(item("image_generation_call", result=PNG, quality="high", output_format="png", **DONE))],
    "code interpreter": [
        reply(
            item(
                "code_interpreter_call",
                code="print(ledger)",
                container_id="c",
                outputs=[{"type": "logs", "logs": OUTPUT}, {"type": "image", "url": PNG_URL}],
                **DONE,
            )
        )
    ],
    "MCP approval": [
        reply(
            item(
                "mcp_list_tools",
                server_label="files",
                tools=[{"name": "delete", "input_schema": {}, "description": FIXED}],
            ),
            {"type": "mcp_approval_request", "id": "approval_1", **MCP},
        ),
        host({"type": "mcp_approval_response", "approval_request_id": "approval_1", "approve": True}),
        reply(item("mcp_call", **MCP, approval_request_id="approval_1", output=OUTPUT), call("call_1")),
        host(output("call_1")),
    ],
    "MCP errors": [
        reply(
            item("mcp_call", **MCP, error={"type": "mcp_protocol_error", "code": 1, "message": OUTPUT}),
            item("mcp_call", **MCP, error={"type": "mcp_tool_execution_error", "content": [{"text": OUTPUT}]}),
            item(
                "mcp_call",
                **{**MCP, "arguments": json.dumps({"text": OUTPUT})},
                error={"type": "http_error", "code": 500, "message": "Down"},
            ),
        )
    ],
    "hosted tool search": [
        reply(
            item("tool_search_call", arguments={"query": "audit"}, call_id=None, **SERVER),
            item("tool_search_output", tools=[TOOL], call_id=None, **SERVER),
        )
    ],
    "the host's tool search": [
        reply(item("tool_search_call", arguments={"query": WORDS}, call_id="call_1", **CLIENT)),
        host({"type": "tool_search_output", "call_id": "call_1", "tools": [TOOL], **CLIENT}),
    ],
    "changes of configuration": [
        host(
            {"type": "additional_tools", "role": "developer", "tools": [TOOL]},
            {"type": "configuration_update", "reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}}},
            {
                "type": "configuration_update",
                "text": {"format": {"type": "json_schema", "name": "report", "schema": {}}},
                "tools": {"remove": [{"type": "function", "name": "audit"}]},
            },
            changes_state=True,
        )
    ],
    "time": [
        reply(
            item("reasoning_deadline", deadline=NOON, reason="turn_start"),
            item("current_time_reminder", current_time=NOON),
            item("clock_call", call_id="clock_1"),
            item("clock_call_output", call_id="clock_1", output=NOON),
        )
    ],
    "compaction trigger": [host({"type": "compaction_trigger"})],
    "compaction": [Step(True, [{"type": "compaction", "id": "plain_2", "encrypted_content": ENCRYPTED}])],
    "stored items": [
        Step(True, [{"type": "item_reference", "id": "rs_stored"}, {"id": "fc_stored"}]),
        host(output("stored", OUTPUT)),
    ],
    "program": [
        reply(item("program", call_id="program_1", code=FIXED, fingerprint=SIGNATURE), call("call_1", **BY_PROGRAM)),
        host(output("call_1", OUTPUT, **BY_PROGRAM)),
        reply(call("call_2", **BY_PROGRAM)),
        host(output("call_2", **BY_PROGRAM)),
        reply(item("program_output", call_id="program_1", result=OUTPUT, **DONE)),
    ],
    "the host's video": [
        host({"role": "user", "content": [{"type": "input_video_reference", "video_id": "v", **CLIENT}]}),
        reply(item("video_metadata_call", call_id="call_1", video_id="v", **CLIENT)),
        host(output("call_1", VIDEO, "video_metadata_call_output")),
        reply(video_read("call_2", video_id="v", **CLIENT)),
        host(output("call_2", frames(PNG_URL), "video_read_call_output", **CLIENT, **DONE)),
    ],
    "hosted video": [
        host({"role": "user", "content": [{"type": "input_video_reference", "file_id": "file-1", **SERVER}]}),
        reply(
            item("video_metadata_call", call_id="video_1", file_id="file-1", **SERVER),
            item("video_metadata_call_output", call_id="video_1", output=VIDEO, **SERVER),
            video_read("video_2", file_id="file-1", **SERVER),
            item("video_read_call_output", call_id="video_2", output=frames(FIXED_PNG_URL), **SERVER, **DONE),
        ),
    ],
    "several agents": [
        reply(
            item("multi_agent_call", call_id="agent_1", action="spawn_agent", arguments="{}"),
            item("multi_agent_call_output", call_id="agent_1", action="spawn_agent", output=[output_text(OUTPUT)]),
            item(
                "agent_message",
                author="reader",
                recipient="root",
                content=[input_text(FIXED), {"type": "encrypted_content", "encrypted_content": ENCRYPTED}],
            ),
        )
    ],
}
