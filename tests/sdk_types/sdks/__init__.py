from sdks import ai_sdk, anthropic_messages, gemini, openai_chat, openai_responses

ALL = [openai_chat.SDK, openai_responses.SDK, anthropic_messages.SDK, gemini.SDK, *ai_sdk.SDKS]
