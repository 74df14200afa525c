"""A long chat in a small window. A scripted model stands in for a real one, so this needs no key or network."""

import tempfile
from pathlib import Path

import compactd


def model(prompt: compactd.Prompt) -> compactd.Reply:
    # With the OpenAI SDK:
    #   response = client.chat.completions.create(model="gpt-5", **prompt.body)
    #   return compactd.Reply([response.choices[0].message], response.usage)
    for event in prompt.events:
        print(f"{event['type']}: {event.get('tokensBefore')} -> {event.get('tokensAfter')} tokens")
    return compactd.Reply([{"role": "assistant", "content": "Noted. " + "Here is a long explanation. " * 40}])


with tempfile.TemporaryDirectory() as folder, compactd.spawn(db=Path(folder, "chat.db")) as server:
    session = server.open(format="openai-chat", model="example/scripted", context_window=8000, system="Be brief.")
    for number in range(1, 41):
        question = {"role": "user", "content": f"Tell me about ticket T-{number}."}
        session.call_model(model, append={"messages": [question]})
    print(session.status()["text"])
    print("Still stored:", session.history_get(from_=1, to=1)["messages"][0]["message"]["content"])
