// Selecting the input image of a MossPressRepair opens its layout in the editor, like dropping the file there.
import { app, chainCallback, findWidget } from "./comfyui.js";
import { getInputUrl } from "./editor/server.js";

app.registerExtension({
  name: "moss_press.loaded_image",

  nodeCreated(node) {
    // LoadImageOutput is excluded, because it selects an image automatically and would replace the user's edits.
    const widget = node.comfyClass === "LoadImage" && findWidget(node, "image");
    if (!widget) return;
    let latestCallId = 0;
    chainCallback(widget, "callback", async () => {
      const editorElements = app.configuringGraph ? [] : findEditorElements(node);
      // Vue nodes call this twice for one upload, so only the latest call is applied.
      const callId = ++latestCallId;
      const file = editorElements.length > 0 && (await fetchInputFile(widget.value));
      if (file && callId === latestCallId) dispatchDrop(file, editorElements);
    });
  },
});

function findEditorElements(loaderNode) {
  const repairNodes = (loaderNode.getOutputNodes(0) ?? []).filter((node) => node.comfyClass === "MossPressRepair");
  const layoutNodes = new Set(repairNodes.map((node) => node.getInputNode(node.findInputSlot("layout"))));
  const widgets = [...layoutNodes].flatMap((node) => node?.widgets ?? []);
  return widgets.flatMap(({ element }) => element?.querySelector(".mp-editor") ?? []);
}

/** Return null if the file does not exist. The loader node reports that itself. */
async function fetchInputFile(name) {
  const response = await fetch(getInputUrl(name));
  if (!response.ok) return null;
  const content = await response.blob();
  return new File([content], name, { type: content.type });
}

function dispatchDrop(file, editorElements) {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(file);
  for (const element of editorElements) element.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}
