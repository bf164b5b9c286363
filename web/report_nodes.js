// Shows the text report of a node's last execution on that node.
import { addOutputListener, app } from "./comfyui.js";
import { t } from "./editor/i18n.js";

const MIN_HEIGHT = 130;
const REPORT_NODES = {
  MossPressExpand: {
    size: [420, 560],
    getPlaceholder: () => t("After a run: your copy, any lines that the model wrote, and notes."),
  },
  MossPressProof: {
    size: [440, 640],
    getPlaceholder: () => t("After a run: what is wrong, missing or could not be read."),
    hasImageOutput: true,
  },
  MossPressRepair: {
    size: [400, 520],
    getPlaceholder: () => t("After a run: what was repainted, and what is still wrong."),
  },
  MossPressRun: {
    size: [480, 1080],
    getPlaceholder: () => t("After a run: the rows that need you, and a contact sheet."),
    hasImageOutput: true,
  },
};

app.registerExtension({
  name: "moss_press.reports",

  nodeCreated(node) {
    if (!Object.hasOwn(REPORT_NODES, node.comfyClass)) return;
    const { size, getPlaceholder, hasImageOutput } = REPORT_NODES[node.comfyClass];
    // A text area's value is never parsed as markup.
    const report = Object.assign(document.createElement("textarea"), {
      className: "comfy-multiline-input mp-report",
      readOnly: true,
      placeholder: getPlaceholder(),
      ariaLabel: t("Report"),
    });
    Object.assign(report.style, { width: "100%", height: "100%", minHeight: `${MIN_HEIGHT - 20}px`, resize: "none" });
    const widget = node.addDOMWidget("shown_report", "moss_press_report", report, {
      getMinHeight: () => MIN_HEIGHT,
      getMaxHeight: () => (hasImageOutput ? MIN_HEIGHT : Infinity),
      hideInPanel: true,
      serialize: false,
    });
    widget.serialize = false;
    node.setSize(size);

    addOutputListener(node, (outputs) => {
      report.value = (outputs.text ?? []).join("\n");
      node.mossPressOutputs = outputs;
    });
  },
});
