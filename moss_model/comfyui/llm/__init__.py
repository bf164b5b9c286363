"""Language models inside ComfyUI that write JSON to a schema: the text encoder, or a chat model."""
