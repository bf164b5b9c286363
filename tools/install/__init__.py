"""Checks that each way of installing the pack works."""
