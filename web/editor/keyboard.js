// Keyboard shortcuts on the page. Their events do not reach the graph, where Delete would remove the node.
import {
  duplicateSelection,
  groupSelection,
  nudgeSelection,
  removeSelection,
  reorderSelection,
  toggleFlag,
  ungroupSelection,
} from "./commands.js";
import { showShortcutsDialog } from "./dialogs.js";
import { isComposing } from "./dom.js";
import { getDefaultBox } from "./entries.js";
import { addEntryFromTool } from "./gestures.js";
import { duplicateRow, moveRow, removeRow } from "./table_commands.js";

export const TOOL_KEYS = {
  select: "V",
  text: "T",
  object: "O",
  character: "C",
  stack: "S",
  columns: "L",
  grid: "G",
  table: "B",
};
const ARROW_OFFSETS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ROW_COMMANDS = {
  ArrowUp: (store, id, rowIndex) => moveRow(store, id, rowIndex, -1),
  ArrowDown: (store, id, rowIndex) => moveRow(store, id, rowIndex, 1),
  Delete: removeRow,
  Backspace: removeRow,
};
// With Ctrl, these keys reach ComfyUI, which queues and saves the workflow.
const COMFYUI_KEYS = ["Enter", "S"];

export function addKeyListeners(editor) {
  const { root, stage } = editor;
  root.addEventListener("keydown", (event) => {
    const hasControl = event.ctrlKey || event.metaKey;
    const key = getKeyName(event);
    if (hasControl && COMFYUI_KEYS.includes(key)) return;
    event.stopPropagation();
    if (isComposing(event)) return;
    if (editor.dialog) {
      if (key === "Escape") {
        event.preventDefault();
        editor.closeDialog();
      }
      return;
    }
    if (event.target !== stage.keyTarget) {
      // ComfyUI receives Ctrl+Z first, and undoes a graph change unless a text field has the focus. The page therefore
      // takes the focus from a button as soon as Ctrl is pressed.
      if (key === "Escape" || (hasControl && !event.target.matches("textarea, input[type=text], input[type=number]"))) {
        event.preventDefault();
        stage.focus();
      }
      return;
    }
    const action = (hasControl ? getControlKeyAction : getPlainKeyAction)(editor, key, event.shiftKey);
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  });
}

/** Return a letter in upper case. On a keyboard layout without Latin letters, use the physical key's letter. */
function getKeyName({ key = "", code = "" }) {
  if (code.startsWith("Bracket") && !/^\p{L}$/u.test(key)) return code === "BracketLeft" ? "[" : "]";
  if (key.length > 1) return key;
  return code.startsWith("Key") && /[^ -~]/.test(key) ? code.slice(3) : key.toUpperCase();
}

function getControlKeyAction({ store }, key, hasShift) {
  const { selectedIds, selectedRowIndex } = store;
  return {
    Z: () => (hasShift ? store.redo() : store.undo()),
    Y: () => store.redo(),
    A: () => store.setSelection((store.document?.items ?? []).filter((entry) => !entry.locked).map(({ id }) => id)),
    D: () =>
      selectedRowIndex === null ? duplicateSelection(store) : duplicateRow(store, selectedIds[0], selectedRowIndex),
    G: () => (hasShift ? ungroupSelection(store) : groupSelection(store, "stack")),
    L: () => toggleFlag(store, "locked"),
  }[key];
}

function getPlainKeyAction(editor, key, hasShift) {
  const { store, stage } = editor;
  if (store.selectedRowIndex !== null && key in ROW_COMMANDS) {
    return () => ROW_COMMANDS[key](store, store.selectedIds[0], store.selectedRowIndex);
  }
  if (key in ARROW_OFFSETS) {
    const offset = ARROW_OFFSETS[key].map((distance) => distance * (hasShift ? 10 : 1));
    return () => nudgeSelection(store, offset);
  }
  const tool = Object.keys(TOOL_KEYS).find((name) => TOOL_KEYS[name] === key);
  if (tool) return () => store.isEditable && store.setState({ tool });
  return {
    Delete: () => removeSelection(store),
    Backspace: () => removeSelection(store),
    Enter: () => handleEnter(editor),
    Escape: () => handleEscape(editor),
    N: () => selectAdjacentEntry(store, hasShift ? -1 : 1),
    H: () => toggleFlag(store, "hidden"),
    F: () => editor.setFullScreen(!editor.isFullScreen),
    "]": () => reorderSelection(store, hasShift ? Infinity : 1),
    "[": () => reorderSelection(store, hasShift ? -Infinity : -1),
    "+": () => stage.changeZoom(1),
    "=": () => stage.changeZoom(1),
    "-": () => stage.changeZoom(-1),
    0: () => stage.changeZoom(-Infinity),
    PageUp: () => store.preview.showAdjacentRow("previous"),
    PageDown: () => store.preview.showAdjacentRow("next"),
    "?": () => showShortcutsDialog(editor),
  }[key];
}

function handleEnter({ root, stage, store }) {
  const [entry] = store.selectedEntries;
  if (store.tool !== "select") addEntryFromTool(stage, getDefaultBox(store, store.tool));
  else if (entry?.items?.length) store.setSelection([entry.items[0].id]);
  else if (entry?.block === "table")
    root.querySelector(`.mp-cells [data-row="${store.selectedRowIndex ?? 0}"]`)?.focus();
  else if (entry) stage.startInlineEdit(entry.id);
}

function handleEscape(editor) {
  const { store } = editor;
  if (store.tool !== "select") store.setState({ tool: "select" });
  else if (store.selectedRowIndex !== null) store.setSelection(store.selectedIds);
  else if (store.selectedIds.length) store.setSelection([store.locations.get(store.selectedIds[0]).parent?.id]);
  else editor.setFullScreen(false);
}

function selectAdjacentEntry(store, step) {
  const ids = [...store.locations.keys()];
  const index = store.selectedIds.length ? ids.indexOf(store.selectedIds[0]) + step : Math.min(step, 0);
  store.setSelection([ids.at(index % ids.length)]);
}
