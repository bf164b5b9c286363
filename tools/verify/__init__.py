"""Checks the pack on a user's own weights."""
