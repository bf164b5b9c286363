"""The reports that nodes show in the browser."""

import json
import re

from playwright.sync_api import expect

from support.layouts import make_draft, make_text
from support.pages import make_arrangement, render_page

ITEM = make_text("<b>Open</b> daily", [20, 40, 300, 100])


def test_the_proof_shows_its_report_as_text_and_its_marked_image(editor):
    layout = make_draft(ITEM, width=320, height=160)
    render_page(make_arrangement(ITEM, width=320, height=160), {ITEM["text"]: ""}).save(
        editor.server.base / "input" / "blank.png"
    )
    editor.reset_graph(json.dumps(layout), zoom=0.8)
    editor.evaluate_on_node("""
        const [load, proof] = ["LoadImage", "MossPressProof"].map(type => LiteGraph.createNode(type));
        [load.pos, proof.pos] = [[120, 940], [120, 200]];
        [load, proof].forEach(added => app.rootGraph.add(added));
        load.widgets[0].value = "blank.png";
        load.connect(0, proof, 0);
        node.connect(1, proof, 1);
    """)
    editor.run_workflow()
    report = editor.page.get_by_role("textbox", name="Report", exact=True)
    expect(report).to_have_value(re.compile('"<b>Open</b> daily" is missing'))
    editor.page.wait_for_function("app.rootGraph.findNodesByType('MossPressProof')[0].imgs?.length")


def add_expand_node(editor, request):
    editor.reset_graph(zoom=0.8)
    editor.evaluate_on_node(
        """const expand = app.rootGraph.add(LiteGraph.createNode("MossPressExpand"));
        expand.pos = [120, 200];
        expand.widgets[0].value = value;
        expand.connect(0, node, "layout");
        app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState();""",
        request,
    )
    return editor.page.get_by_role("textbox", name="Report", exact=True)


def test_outputs_are_shown_when_the_job_ends_before_its_request_is_answered(editor):
    report = add_expand_node(editor, 'a poster "Early result"')

    def respond_after_execution(route):
        response = route.fetch()
        editor.server.wait_for_outputs(response.json()["prompt_id"])
        editor.page.evaluate("jobEnded")
        route.fulfill(response=response)

    editor.evaluate_on_node(
        "window.jobEnded = new Promise(end => app.api.addEventListener('execution_success', () => end()))"
    )
    editor.page.route("**/api/prompt", respond_after_execution, times=1)
    editor.run_workflow()
    expect(report).to_have_value(re.compile("Early result"))
    expect(editor.root.locator(".mp-stage .mp-text-item")).to_have_text(["Early result"])


def test_a_report_is_restored_with_its_workflow_tab(editor):
    report = add_expand_node(editor, 'a poster "First tab"')
    editor.run_workflow()
    expect(report).to_have_value(re.compile("First tab"))
    editor.page.evaluate("app.extensionManager.command.execute('Comfy.NewBlankWorkflow')")
    expect(report).to_have_count(0)
    editor.page.evaluate("app.extensionManager.command.execute('Workspace.PreviousOpenedWorkflow')")
    expect(report).to_have_value(re.compile("First tab"))
