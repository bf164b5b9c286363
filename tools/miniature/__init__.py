"""Trains the miniature: a very small MOSS-Image that draws wireframes."""
