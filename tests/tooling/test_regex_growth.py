"""Every regular expression in the pack runs in linear time: one that backtracks blocks the whole server."""

import ast
import re

import pytest

from support.regex_discovery import find_inline_uses, find_regex_uses
from support.regex_growth import find_superlinear_input


def test_every_pattern_runs_in_linear_time():
    uses = find_regex_uses()
    assert len(uses) > 100
    results = [(use.location, find_superlinear_input(use.pattern, use.method)) for use in uses]
    assert [f"{location}: {repeated_input!a}" for location, repeated_input in results if repeated_input] == []


@pytest.mark.parametrize(
    ("pattern", "method"),
    [
        (r"(?:\s|[:：,，;；|…·_–—-]|\.(?=\.)|(?<=[.\s])\.)+$", "finditer"),  # leader dots in release 0.2.0
        (r"(?:\.(?=\.)|(?<=[.\s])\.)+$", "finditer"),  # its exponential part alone
        (r"(\w+\s?)+", "fullmatch"),
        (r"\s+$", "finditer"),
        (r"\bwith\b[^.]*$", "finditer"),
        (r"price: \d*\d*€", "match"),
    ],
)
def test_a_superlinear_pattern_is_detected(pattern, method):
    assert find_superlinear_input(re.compile(pattern), method)


def test_inline_patterns_are_discovered_with_their_flags_and_methods():
    source = """
def parse(text, name):
    pattern = rf"{PREFIX}{re.escape(name)}+"
    return re.fullmatch(pattern, text, re.I) or re.sub("b+$", "", text, flags=re.S | re.M)
"""
    uses = find_inline_uses(ast.parse(source), {"re": re, "PREFIX": "a"}, "example.py")
    assert {(use.pattern, use.method) for use in uses} == {
        (re.compile("ax+", re.I), "fullmatch"),
        (re.compile("b+$", re.S | re.M), "finditer"),
    }
