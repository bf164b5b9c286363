import re

import pytest
from playwright.sync_api import expect

from tools.browser import TIMEOUT_MS, open_comfyui_page

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module", params=["classic", "vue"])
def tab(request, browser, server):
    with open_comfyui_page(browser, server, vue_nodes=request.param == "vue") as page:
        page.reset_graph()
        assert page.page.locator(".lg-node .mp-editor").count() == (request.param == "vue")
        yield page


@pytest.fixture
def editor(tab):
    tab.errors.clear()
    yield tab
    assert [error for error in tab.errors if "comfyui_moss_press" in error] == []
    assert re.findall(r"DEPRECATION WARNING.*(?:moss_press|legacy API).*", tab.server.read_log()) == []
