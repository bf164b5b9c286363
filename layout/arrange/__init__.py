"""Computes the boxes of a document's items, at its own size or in another format."""
