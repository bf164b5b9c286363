"""Drives the layout editor in Chromium, for tests, benchmarks and screenshots."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Locator, Page, sync_playwright

from .comfy_server import Server

TIMEOUT_MS = 90_000
Point = tuple[float, float]

_NODE = "app.rootGraph.findNodesByType('MossPressLayout')[0]"
_WAIT_TWO_FRAMES = "new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
# A deprecation warning that the pack's code causes becomes a page error. The front end also causes some itself.
_REPORT_DEPRECATIONS = """{
    const warn = console.warn;
    console.warn = (...messages) => {
        const error = new Error(messages.filter(message => typeof message === "string").join(" "));
        if (/deprecat/i.test(error.message) && error.stack.includes("comfyui_moss_press")) reportError(error);
        warn(...messages);
    };
}"""
# Front end 1.47 keeps drafts in localStorage, and 1.62 in IndexedDB.
_WAIT_FOR_DRAFT = """async ([text, timeout]) => {
    const getResult = request => new Promise(resolve => (request.onsuccess = () => resolve(request.result)));
    for (const deadline = Date.now() + timeout; Date.now() < deadline; ) {
        const drafts = Object.values(localStorage);
        if ((await indexedDB.databases()).some(({ name }) => name === "comfy-workflow-drafts")) {
            const database = await getResult(indexedDB.open("comfy-workflow-drafts"));
            const payloads = await getResult(database.transaction("payloads").objectStore("payloads").getAll());
            drafts.push(...payloads.map(payload => JSON.stringify(payload)));
            database.close();
        }
        if (drafts.some(draft => draft.includes(text))) return;
        await new Promise(resolve => setTimeout(resolve, 100));
    }
    throw new Error(`No draft contains ${text}`);
}"""


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        raise RuntimeError("Chromium is not on PATH. On Debian: apt-get install chromium fonts-noto-cjk")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def open_comfyui_page(
    browser: Browser, server: Server, vue_nodes: bool, scale: float = 1, language: str = "en"
) -> Iterator["EditorPage"]:
    settings = {"TutorialCompleted": True, "VueNodes.Enabled": vue_nodes, "Minimap.Visible": False, "Locale": language}
    server.request_json("/settings", {f"Comfy.{name}": value for name, value in settings.items()})
    with browser.new_context(
        viewport={"width": 1500, "height": 1050},
        device_scale_factor=scale,
        permissions=["clipboard-read", "clipboard-write"],
        reduced_motion="reduce",
    ) as context:
        context.set_default_timeout(TIMEOUT_MS)
        # The front end would look for news and templates on the internet.
        context.route(
            lambda url: url.startswith("http") and not url.startswith(server.url), lambda route: route.abort()
        )
        editor = EditorPage(context.new_page(), server)
        editor.page.goto(server.url)
        editor.wait_for_comfyui()
        yield editor


class EditorPage:
    """A ComfyUI tab with one layout node. Points are in the layout's pixels."""

    def __init__(self, page: Page, server: Server) -> None:
        self.page, self.server = page, server
        self.root = page.locator(".mp-editor")
        self.errors: list[str] = []
        page.on("pageerror", lambda error: self.errors.append(str(error.stack)))
        page.add_init_script(_REPORT_DEPRECATIONS)
        page.on("dialog", lambda dialog: dialog.accept())

    def wait_for_comfyui(self) -> None:
        self.page.wait_for_function("window.app?.extensionManager?.workflow?.activeWorkflow?.changeTracker")
        self.page.locator("#splash-loader").wait_for(state="hidden")
        self.page.evaluate("LiteGraph.alwaysRepeatWarnings = true")

    def evaluate_on_node(self, script: str, value: Any = None) -> Any:
        """Run `script`, which can use `node`, `value` and `widget(name)`."""
        setup = f"const node = {_NODE}, widget = name => node.widgets.find(entry => entry.name === name);"
        return self.page.evaluate(f"async value => {{ {setup} {script} }}", value)

    def reset_graph(self, layout: Any = None, zoom: float = 1) -> None:
        """Clear the graph, and add one layout node."""
        self.page.evaluate("app.rootGraph.clear()")
        self.root.wait_for(state="detached")
        self.page.evaluate(
            """([layout, zoom]) => {
                const node = LiteGraph.createNode("MossPressLayout");
                node.pos = [500 / zoom, 160 / zoom];
                // ComfyUI keeps widget values by node id, even after a clear.
                const values = [layout ?? node.widgets[0].value, 0, 0];
                app.rootGraph.add(node);
                values.forEach((value, index) => (node.widgets[index].value = value));
                Object.assign(app.canvas.ds, { scale: zoom, offset: [0, 0] });
                app.canvas.setDirty(true, true);
            }""",
            [layout if layout is None or isinstance(layout, str) else json.dumps(layout), zoom],
        )
        self.root.wait_for()
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        self.page.evaluate(_WAIT_TWO_FRAMES)
        self.page.locator('.mp-editor[aria-busy="false"]').wait_for()

    @property
    def text(self) -> str:
        return self.evaluate_on_node("return widget('layout').value")

    @property
    def document(self) -> Any:
        self.wait_until_idle()
        return json.loads(self.text)

    def wait_for_draft(self, text: str) -> None:
        """Wait until the workflow draft that survives a reload contains `text`."""
        self.page.evaluate(_WAIT_FOR_DRAFT, [text, TIMEOUT_MS])

    def to_screen_point(self, point: Point) -> Point:
        x, y = self.page.locator(".mp-stage .mp-page").evaluate(
            """(page, [x, y]) => {
                const { left, top, width } = page.getBoundingClientRect();
                const scale = width / page.style.getPropertyValue("--page-width");
                return [left + x * scale, top + y * scale];
            }""",
            list(point),
        )
        return x, y

    @contextmanager
    def hold_key(self, key: str | None) -> Iterator[None]:
        if key:
            self.page.keyboard.down(key)
        yield
        if key:
            self.page.keyboard.up(key)
        self.wait_until_idle()

    def click_at(self, point: Point, key: str | None = None, count: int = 1) -> None:
        with self.hold_key(key):
            self.page.mouse.click(*self.to_screen_point(point), click_count=count)

    def drag_mouse(self, start: Point, end: Point, key: str | None = None) -> None:
        first, last = self.to_screen_point(start), self.to_screen_point(end)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        with self.hold_key(key):
            self.page.mouse.move(*last, steps=3)
            self.page.mouse.up()

    def press_keys(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_until_idle()

    def get_button(self, name: str) -> Locator:
        return self.root.get_by_role("button", name=name, exact=True)

    def get_field(self, name: str) -> Locator:
        return self.root.get_by_role("textbox", name=name, exact=True).or_(
            self.root.get_by_role("spinbutton", name=name, exact=True)
        )

    def select_option(self, menu: str, option: str) -> None:
        self.root.get_by_role("combobox", name=menu, exact=True).select_option(label=option)
        self.wait_until_idle()

    def paste_text(self, text: str) -> None:
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.press_keys("Control+v")

    def drop_file(self, name: str, content: bytes, media_type: str) -> None:
        files = self.page.evaluate_handle(
            """([name, bytes, type]) => {
                const data = new DataTransfer();
                data.items.add(new File([new Uint8Array(bytes)], name, { type }));
                return data;
            }""",
            [name, list(content), media_type],
        )
        self.page.locator(".mp-scroller").dispatch_event("drop", {"dataTransfer": files})

    def run_workflow(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Press Ctrl+Enter. Return the graph that the browser sent, and its outputs."""
        with self.page.expect_response(
            lambda response: response.url.endswith("/api/prompt") and response.request.method == "POST"
        ) as response_info:
            self.page.keyboard.press("Control+Enter")
        graph = json.loads(response_info.value.request.post_data or "")["prompt"]
        return graph, self.server.wait_for_outputs(response_info.value.json()["prompt_id"])
