from support.llm import chat_server, qwen_weights, small_model  # noqa: F401
