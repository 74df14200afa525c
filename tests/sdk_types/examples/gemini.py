"""Examples of Gemini's `generateContent`. Ids that start with `call_` are those of calls that the host answers."""

from conversation import Step
from payloads import FIXED, LINK, OUTPUT, PDF, PNG, SIGNATURE, SKETCH_PNG, WAV, WORDS

SIGNED = {"thoughtSignature": SIGNATURE}


def reply(*parts):
    return Step(True, [{"role": "model", "parts": [{"text": "I have a plan.", "thought": True}, *parts]}])


def user(*parts):
    return Step(False, [{"role": "user", "parts": list(parts)}])


def request(words):
    return user({"text": words})


def answer(words):
    return reply({"text": words, **SIGNED})


def call(words="a.txt", **fields):
    return {"functionCall": {"name": "write", "args": {"text": words}, **fields}}


def response(body, **fields):
    return {"functionResponse": {"name": "write", "response": body, **fields}}


def inline(mime, data, **fields):
    return {"inlineData": {"mimeType": mime, "data": data, **fields}}


def linked(mime):
    return {"fileData": {"mimeType": mime, "fileUri": LINK}}


MEDIA = [
    {**inline("image/png", PNG, displayName="a.png"), "mediaResolution": {"level": "MEDIA_RESOLUTION_HIGH"}},
    {**inline("application/pdf", PDF), "documentMetadata": {"startPage": 1}},
    {**inline("audio/wav", WAV), "audioMetadata": {"startOffset": "1s"}},
    {**linked("video/mp4"), "videoMetadata": {"fps": 1}, "mediaProcessing": "MEDIA_PROCESSING_UNSPECIFIED"},
    {**linked("text/csv"), "spreadsheetMetadata": {"sheetIndex": 1}},
]
SEARCH = {"id": "search_1", "toolType": "GOOGLE_SEARCH_WEB"}
STREAMED_ARGUMENTS = [{"jsonPath": "$.text", "stringValue": "a.txt"}]

EXAMPLES = {
    "user media": [
        user(
            {"text": WORDS, "partMetadata": {"source": "a.txt"}, "speechMetadata": {"speaker": "Ann"}},
            *MEDIA,
            {**inline("image/png", PNG), "imageMetadata": {}},
        )
    ],
    "parallel calls": [
        reply(
            {"text": WORDS}, {**call(WORDS, id="call_1"), **SIGNED}, call(id="call_2", partialArgs=STREAMED_ARGUMENTS)
        ),
        user(response({"output": OUTPUT}, id="call_1"), response({"error": OUTPUT, "code": 7}, id="call_2")),
    ],
    "calls with no ids": [
        reply({**call(), **SIGNED}, call(name="read")),
        user(response({"rows": [OUTPUT, OUTPUT]}), response({}, name="read")),
    ],
    "media in a response": [
        reply({**call(), **SIGNED}),
        user(response({"url": LINK, "picture": {"$ref": "a.png"}}, parts=MEDIA)),
    ],
    "snake case": [
        reply({"function_call": {"name": "write", "args": {"text": WORDS}}, "thought_signature": SIGNATURE}),
        user(
            {
                "function_response": {
                    "name": "write",
                    "response": {"output": OUTPUT},
                    "parts": [{"inline_data": {"mime_type": "image/png", "data": PNG}}],
                }
            }
        ),
    ],
    "code execution": [
        reply(
            {"executableCode": {"id": "code_1", "language": "PYTHON", "code": FIXED}, **SIGNED},
            {"codeExecutionResult": {"id": "code_1", "outcome": "OUTCOME_OK", "output": OUTPUT}},
        )
    ],
    "server tool": [
        reply(
            {"toolCall": {**SEARCH, "args": {"queries": ["depot"]}}, **SIGNED},
            {"toolResponse": {**SEARCH, "response": {"suggestions": FIXED}}, **SIGNED},
            {**call(), **SIGNED},
        ),
        user(response({"output": "Done"})),
    ],
    "generated image": [
        reply({**inline("image/png", SKETCH_PNG), "thought": True}, {**inline("image/png", PNG), **SIGNED})
    ],
    "transcription": [reply({"audioTranscription": {"text": FIXED, "words": [{"word": "Nobody"}]}})],
}
