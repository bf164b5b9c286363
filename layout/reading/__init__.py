"""Reads layouts from documents, drafts, prompts, chat replies, bounding boxes, PNGs and pasted rows."""
