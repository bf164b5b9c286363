"""Expands a short request into a layout. An LLM plans the design; code preserves the text and computes the boxes."""
