// Adds the editor to MossPressLayout. The layout is saved only in the node's stock `layout` widget.
import { app, chainCallback } from "./comfyui.js";
import { Editor } from "./editor/editor.js";
import { NodeAdapter } from "./editor/node_adapter.js";
import { TABLE_CHANGE_EVENT } from "./editor/row_preview.js";

const MIN_HEIGHT = 480;
const INITIAL_SIZE = [860, 860];
const POLL_INTERVAL_MS = 200;

app.registerExtension({
  name: "moss_press.layout",

  init() {
    const href = new URL("./editor/editor.css", import.meta.url).href;
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  },

  nodeCreated(node) {
    if (node.comfyClass !== "MossPressLayout") return;
    const editor = new Editor(new NodeAdapter(node));
    // A separate widget, because ComfyUI hides the widget of a wired input. It is last, and is not serialized.
    const widget = node.addDOMWidget("editor", "moss_press_editor", editor.element, {
      getMinHeight: () => MIN_HEIGHT,
      hideOnZoom: false,
      hideInPanel: true,
      serialize: false,
    });
    widget.serialize = false;
    node.setSize(INITIAL_SIZE);

    // ComfyUI has no event for a value that changes upstream or by script, so the inputs are polled.
    let pollTimer;
    const reloadTable = () => editor.store.preview.reloadTable();
    chainCallback(node, "onAdded", () => {
      clearInterval(pollTimer);
      pollTimer = setInterval(() => editor.element.isConnected && editor.store.syncWithNode(), POLL_INTERVAL_MS);
      window.addEventListener(TABLE_CHANGE_EVENT, reloadTable);
    });
    chainCallback(node, "onRemoved", () => {
      clearInterval(pollTimer);
      window.removeEventListener(TABLE_CHANGE_EVENT, reloadTable);
      editor.setFullScreen(false);
    });
  },
});
