// Access to ComfyUI's front end. Every difference between 1.47 (ComfyUI 0.30) and 1.62 (ComfyUI 0.50) is in this module.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

export { api, app };

/** The path of the workflow tab that was last queued, by the id of its graph. Two tabs can have the same id. */
const queuedPaths = new Map();
/** By node: its output `listener`, and the `outputsJson` that this module last passed to it. */
const subscriptions = new WeakMap();

const getActivePath = () => app.extensionManager.workflow.activeWorkflow?.path;
const isPackNode = (node) => node.comfyClass?.startsWith("MossPress");

/** The key of `node` in `app.nodeOutputs`. */
const getLocatorId = (node) => (node.graph?.isRootGraph === false ? `${node.graph.id}:${node.id}` : node.id);

/** Return the UI outputs of the last execution of `node`, or undefined. */
export const getNodeOutputs = (node) => app.nodeOutputs?.[getLocatorId(node)];

/** `executionId` is a node's id or, inside subgraphs, the path to the node: "12:3". */
export function findNodeByExecutionId(executionId) {
  const getChild = (parent, id) => parent?.subgraph?.getNodeById(id);
  return String(executionId).split(":").reduce(getChild, { subgraph: app.rootGraph });
}

export const findWidget = (node, name) => node.widgets?.find((widget) => widget.name === name);

/** Notify ComfyUI of a change, for its undo history and for the draft that it restores after a reload. */
export function recordGraphChange() {
  app.canvas.emitBeforeChange();
  app.canvas.emitAfterChange();
  app.canvas.setDirty(true);
}

/** Run `callback` after the existing callback `name` of `target`, with the same arguments. */
export function chainCallback(target, name, callback) {
  const original = target[name];
  target[name] = function (...parameters) {
    const result = original?.apply(this, parameters);
    callback(...parameters);
    return result;
  };
}

/** Call `listener(outputs)` when `node` executes or ComfyUI restores its outputs. Calls can repeat. */
export function addOutputListener(node, listener) {
  subscriptions.set(node, { listener });
  chainCallback(node, "onExecuted", listener);
}

/**
 * 1.62 discards an `executed` event if its job ends before POST /prompt is answered, or follows a server restart.
 * 1.47 discards none, and its server sends no `workflow_id`.
 */
function storeOutputs({ detail }) {
  if (detail.merge || !detail.output || queuedPaths.get(detail.workflow_id) !== getActivePath()) return;
  const node = findNodeByExecutionId(detail.display_node ?? detail.node);
  if (!node?.graph.nodes.some(isPackNode)) return;
  app.nodeOutputs[getLocatorId(node)] = detail.output;
  notifyListener(node, detail.output);
}

function notifyListener(node, outputs) {
  const subscription = subscriptions.get(node);
  if (!subscription) return;
  subscription.outputsJson = JSON.stringify(outputs);
  subscription.listener(outputs);
}

/** ComfyUI restores `app.nodeOutputs` when a workflow tab is opened again, but does not call `onExecuted`. */
function notifyRestoredOutputs() {
  for (const graph of [app.rootGraph, ...app.rootGraph.subgraphs.values()]) {
    for (const node of graph.nodes) {
      const outputs = subscriptions.has(node) && getNodeOutputs(node);
      if (outputs && JSON.stringify(outputs) !== subscriptions.get(node).outputsJson) notifyListener(node, outputs);
    }
  }
}

app.registerExtension({
  name: "moss_press.outputs",
  setup() {
    api.addEventListener("promptQueueing", () => queuedPaths.set(app.rootGraph.id, getActivePath()));
    api.addEventListener("executed", storeOutputs);
  },
  onNodeOutputsUpdated: notifyRestoredOutputs,
});
