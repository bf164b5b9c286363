"""Batches: one image for each table row and format, validated first, saved immediately and resumable."""
