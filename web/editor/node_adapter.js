// The editor's only access to its node and to the graph around it.
import { findWidget, getNodeOutputs, recordGraphChange } from "../comfyui.js";
import { getFileUrl } from "./server.js";

const PREVIEW_SLOT = 3;
const BATCH_NODE_TYPE = "MossPressRun";
const FINISHING_NODE_TYPES = ["MossPressFinish", BATCH_NODE_TYPE];
const TABLE_INPUTS = ["table", "sheet", "locale", "encoding"];
const NO_TABLE = "none";

export class NodeAdapter {
  #linkIds = {};
  #staleOutputs = {};

  constructor(node) {
    this.node = node;
  }

  /** Return the node's input values. A wired value is read from its primitive node, or else from the last execution. */
  getInputs() {
    const getValue = (name, readOutputs) => {
      const outputs = this.#getValidOutputs(name);
      return getStaticValue(this.node, name) ?? (outputs && readOutputs(outputs));
    };
    return {
      isWired: this.isWired("layout"),
      layout: getValue("layout", (outputs) => outputs.design?.[0]) ?? null,
      width: Number(getValue("width", (outputs) => outputs.size?.[0])) || 0,
      height: Number(getValue("height", (outputs) => outputs.size?.[1])) || 0,
    };
  }

  /** Return the repairs that the last execution made to a wired layout. The editor receives only the repaired text. */
  getWiredLayoutRepairs() {
    const isComputed = this.isWired("layout") && !getPrimitiveValue(this.node, "layout");
    const report = isComputed && this.#getValidOutputs("layout")?.report?.[0];
    return report ? JSON.parse(report).repairs : [];
  }

  isWired(name) {
    return getLinkId(this.node, name) !== null;
  }

  setValue(name, value) {
    findWidget(this.node, name).value = value;
  }

  disconnectInput(name) {
    this.node.disconnectInput(this.node.findInputSlot(name));
  }

  recordChange() {
    recordGraphChange();
  }

  /** Return the values of TABLE_INPUTS on the first batch node that fills this layout from a table, or null. */
  getBatchSource() {
    for (const batchNode of this.node.graph?.findNodesByType(BATCH_NODE_TYPE) ?? []) {
      const source = Object.fromEntries(TABLE_INPUTS.map((name) => [name, getStaticValue(batchNode, name) ?? ""]));
      if (source.table && source.table !== NO_TABLE && getSourceNode(batchNode, "layout") === this.node) return source;
    }
    return null;
  }

  /** Return the URL of the last image that a downstream node output, or null. */
  getLastImageUrl() {
    // The image of a batch node is a contact sheet.
    const imageNodes = this.#getDownstreamNodes().filter((node) => node.type !== BATCH_NODE_TYPE);
    const image = imageNodes.map((node) => getNodeOutputs(node)?.images?.[0]).findLast(Boolean);
    return image ? getFileUrl(image) : null;
  }

  /** Whether the layout's images reach a node such as Save Image, and none that draws exact items. */
  isSavedWithoutFinish() {
    const nodes = this.#getDownstreamNodes().filter((node) => node.mode === window.LiteGraph.ALWAYS);
    // A subgraph may contain Finish. The Layout node's own report covers that case.
    const mayFinish = (node) => FINISHING_NODE_TYPES.includes(node.type) || node.isSubgraphNode();
    const savesImages = (node) => node.constructor.nodeData?.output_node && node.findInputSlot("images") >= 0;
    return nodes.some(savesImages) && !nodes.some(mayFinish);
  }

  /** Return the node and those downstream of any output but its preview, nearest first. */
  #getDownstreamNodes() {
    const visitedNodes = new Set([this.node]);
    for (const node of visitedNodes) {
      if (node.type === BATCH_NODE_TYPE) continue;
      for (const slot of node.outputs?.keys() ?? []) {
        if (node === this.node && slot === PREVIEW_SLOT) continue;
        for (const targetNode of node.getOutputNodes(slot) ?? []) visitedNodes.add(targetNode);
      }
    }
    return [...visitedNodes];
  }

  /** Return the node's last outputs, unless the link of input `name` has changed since they were computed. */
  #getValidOutputs(name) {
    const outputs = getNodeOutputs(this.node);
    const linkId = getLinkId(this.node, name);
    if (name in this.#linkIds && this.#linkIds[name] !== linkId) this.#staleOutputs[name] = outputs;
    this.#linkIds[name] = linkId;
    return outputs === this.#staleOutputs[name] ? undefined : outputs;
  }
}

function getLinkId(node, name) {
  const slot = node.findInputSlot(name);
  return node.graph && slot >= 0 ? (node.getInputLink(slot)?.id ?? null) : null;
}

/** Return the node that is connected to input `name`, skipping reroutes. */
function getSourceNode(node, name) {
  const visitedNodes = new Set();
  let source = node.getInputNode(node.findInputSlot(name));
  while (source?.type === "Reroute" && !visitedNodes.has(source)) {
    visitedNodes.add(source);
    source = source.getInputNode(0);
  }
  return source;
}

function getPrimitiveValue(node, name) {
  const source = getSourceNode(node, name);
  if (!source?.type.startsWith("Primitive") || source.inputs?.some((_, slot) => source.isInputConnected(slot)))
    return undefined;
  return source.widgets?.[0]?.value;
}

/** Return the value of input `name`, or undefined if only an execution can compute it. */
function getStaticValue(node, name) {
  return getLinkId(node, name) === null ? findWidget(node, name)?.value : getPrimitiveValue(node, name);
}
