"""The editor's routes, on a real ComfyUI."""

import gzip
import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from support.layouts import make_draft, make_text

MEBIBYTE = 1 << 20
LIMITS_IN_MEBIBYTES = {
    "open_input": 8, "open_file": 100, "paste": 8, "rows": 1, "view": 8, "resize": 8, "export": 8, "starters": 1,
}  # fmt: skip


def post_body(server, route, body, headers=None):
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=120)) as connection:
        connection.request("POST", f"/api/moss_press/layout/{route}", body, headers or {})
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.mark.parametrize(("route", "limit"), LIMITS_IN_MEBIBYTES.items())
def test_an_oversized_body_is_refused_before_any_of_it_is_sent(server, route, limit):
    status, response = post_body(server, route, None, {"Content-Length": str(limit * MEBIBYTE + 1)})
    assert status == 413 and f"limit of {limit} MB" in response["error"]


def test_a_body_that_does_not_declare_its_size_is_refused_at_the_limit(server):
    body = b"a" * (2 * MEBIBYTE)
    assert post_body(server, "rows", iter([body]))[0] == 413
    assert post_body(server, "rows", gzip.compress(body), {"Content-Encoding": "gzip"})[0] == 413


def test_a_body_below_the_limit_is_processed(server):
    layout = json.dumps(make_draft(make_text("Tea", [100, 200, 900, 400]))).encode()
    status, response = post_body(server, "open_file", layout + b" " * MEBIBYTE)
    assert status == 200 and response["document"]["items"][0]["text"] == "Tea"
    assert post_body(server, "view?width=wide", layout)[0] == 400


@pytest.mark.parametrize(("query", "expected"), [("", []), ("?saved_without_finish=true", ["no_finish"])])
def test_the_view_reports_exact_items_that_the_workflow_does_not_draw(server, query, expected):
    layout = json.dumps(make_draft(make_text("Terms", [100, 200, 900, 400], exact="type"))).encode()
    _, response = post_body(server, f"view{query}", layout)
    assert [finding["code"] for finding in response["report"]["findings"]] == expected
