// Gives MossPressFinish the `filename_prefix` patterns, such as %KSampler.seed%, that ComfyUI gives only its own nodes.
import { app, findWidget } from "./comfyui.js";

app.registerExtension({
  name: "moss_press.finish",

  nodeCreated(node) {
    const widget = node.comfyClass === "MossPressFinish" && findWidget(node, "filename_prefix");
    if (widget) widget.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, String(widget.value));
  },
});
