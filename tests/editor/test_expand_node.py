import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.browser import launch_chromium, open_comfyui_page

TEXT = "{A|B} https://example.com (2 for 1) <b>春节</b>"
ADD_NODES = """request => {
    app.rootGraph.clear();
    const [expand, layout] = ["MossPressExpand", "MossPressLayout"].map(type => LiteGraph.createNode(type));
    [expand, layout].forEach((node, index) => { node.pos = [150 + 450 * index, 160]; app.rootGraph.add(node); });
    expand.widgets[0].value = request;
    expand.connect(0, layout, "layout");
    Object.assign(app.canvas.ds, { scale: 1, offset: [0, 0] });
    app.canvas.setDirty(true, true);
}"""


def queue_workflow_twice(server, vue_nodes):
    with launch_chromium() as browser, open_comfyui_page(browser, server, vue_nodes) as tab:
        tab.page.evaluate(ADD_NODES, f'a poster "{TEXT}"')
        tab.root.wait_for()
        executions = [tab.run_workflow(), tab.run_workflow()]
        tab.page.wait_for_function("document.querySelector('.mp-report')?.value")
        return executions, tab.page.locator(".mp-report").input_value()


@pytest.mark.parametrize("vue_nodes", [False, True])
def test_text_arrives_unchanged_the_seed_is_fixed_and_the_report_is_shown(server, vue_nodes):
    # On a thread of its own, because another test's Playwright may still be running on this one.
    with ThreadPoolExecutor(1) as pool:
        [(first, outputs), (second, _)], report = pool.submit(queue_workflow_twice, server, vue_nodes).result()
    assert first == second
    [design] = [output["design"][0] for output in outputs.values() if "design" in output]
    assert f'"text":{json.dumps(TEXT, ensure_ascii=False)}' in design
    assert f'Your copy:\n"{TEXT}"' in report
