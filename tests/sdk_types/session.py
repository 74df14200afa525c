"""A session of the real binary, whose every prompt is checked."""

import json
from itertools import count

from conversation import messages_of
from halves import answered, check_halves
from payloads import FIXED, SENTENCES, WORDS_PER_SENTENCE

WINDOW = 1_000_000
#: compactd counts its own notices and stand-ins by fixed figures, which are a little too high.
RECOUNT_SLACK = 16

session_ids = count()
#: Many scenarios lead to the same prompt, which has to be validated and recounted only once.
recounts = {}


class Session:
    def __init__(self, server, sdk, steps, **settings):
        self.server, self.sdk, self.id, self.log = server, sdk, str(next(session_ids)), []
        self.call("session.open", format=sdk.format, model=sdk.model, contextWindow=WINDOW, settings=settings)
        self.append(steps)

    def call(self, method, **params):
        return self.server.request(method, {"sessionId": self.id, **params})

    def append(self, steps, **params):
        if messages := messages_of(steps):
            self.log += messages
            self.call("session.append", messages=messages, **params)

    def total(self):
        return self.call("status")["tokens"]["total"]

    def prompt(self, **params):
        """Assembles a prompt, checks all that has to hold for any prompt, and returns its JSON."""
        result = self.call("context.assemble", **params)
        messages, total = result["messages"], result["tokens"]["total"]
        self.warnings = result["warnings"]
        text = json.dumps(messages)
        try:
            if (self.sdk.name, text) not in recounts:
                self.sdk.validate(messages)
                recounts[self.sdk.name, text] = self.recount(messages)
            self.check_pairs(messages)
            check_count(text, total, recounts[self.sdk.name, text])
        except Exception as problem:
            problem.add_note("The prompt:\n" + "\n".join(json.dumps(abridged(message)) for message in messages))
            raise
        return text

    def check_pairs(self, messages):
        still_open = check_halves(self.sdk.events(messages))
        separated = still_open & answered(self.sdk.events(self.log))
        assert not separated, f"{separated} have lost their answers"

    def recount(self, messages):
        fresh = Session(self.server, self.sdk, [], cache="off")
        fresh.call("session.append", messages=messages)
        return fresh.total()


def check_count(text, total, recount):
    words = sum(text.count(sentence) for sentence in SENTENCES) * WORDS_PER_SENTENCE
    assert total >= words, f"{words} words are counted as {total} tokens"
    assert abs(total - recount) <= RECOUNT_SLACK, f"{total} tokens are reported, and a recount gives {recount}"
    # A summary may quote the start of anything.
    outside_summary = text.split("</conversation-summary>")[-1].replace(FIXED, "")
    assert SENTENCES[2] not in outside_summary, "something was shortened that the provider wants back whole"


def abridged(value):
    if isinstance(value, dict):
        return {key: abridged(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [abridged(inner) for inner in value]
    return f"{value[:30]}... ({len(value)} characters)" if isinstance(value, str) and len(value) > 60 else value
