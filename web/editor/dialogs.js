// The dialogs for keyboard shortcuts, starters and the layout's JSON.
import { createButton, createElement } from "./dom.js";
import { getValueLabel, t } from "./i18n.js";
import { openDocument, parseLayout } from "./import_export.js";
import { applyPageStyle, ItemLayer } from "./item_layer.js";
import { postLayoutRequest } from "./server.js";

export function showShortcutsDialog(editor) {
  const shortcuts = [
    ["V  T  O  C", t("Select, or draw text, an object or a character")],
    ["S  L  G  B", t("Draw a stack, columns, a grid or a table")],
    ["Enter", t("Place what the tool draws, type in the selection, or go into a block")],
    ["Shift+Enter", t("New line, while typing on the page or in a cell")],
    ["Esc", t("Stop typing, or go out to the block around the selection")],
    ["N  Shift+N", t("Select the next or previous entry")],
    ["←  →  ↑  ↓", t("Nudge (Shift: 10 px), or reorder inside a block or table")],
    ["]  [", t("Bring forward, send back (Shift: all the way)")],
    ["Ctrl+D  Delete", t("Duplicate, delete")],
    ["Ctrl+G  Ctrl+Shift+G", t("Put in a stack, take a block apart")],
    ["Ctrl+L  H", t("Lock, hide")],
    ["Ctrl+Z  Ctrl+Shift+Z", t("Undo, redo")],
    ["Ctrl+A  C  X  V", t("Select all, copy, cut, paste (entries, rows, JSON or a PNG)")],
    [t("Shift+drag"), t("Move in a straight line, or resize in proportion")],
    [t("Alt+drag"), t("Do not snap, or pull an entry out of its block")],
    ["PageUp  PageDown", t("Show the previous or next row of a print run")],
    ["+  -  0  F", t("Zoom in, zoom out, fit, full screen")],
  ];
  const terms = shortcuts.flatMap(([keys, description]) => [
    createElement("dt", {}, keys),
    createElement("dd", {}, description),
  ]);
  editor.showDialog(t("Keys"), createElement("dl.mp-key-list", {}, terms));
}

export function showStartersDialog(editor) {
  const { store } = editor;
  const [width, height] = store.size;
  const blankStarter = {
    name: "blank",
    document: { version: 1, width, height, items: [] },
    view: { size: store.size, paper: "#fff", items: [] },
  };
  return store.runAction(async () => {
    const starters = [...(await postLayoutRequest("starters")), blankStarter];
    const cards = starters.map((starter) => createStarterCard(editor, starter));
    editor.showDialog(t("Start from"), createElement("div.mp-starters", {}, cards));
  });
}

function createStarterCard(editor, starter) {
  const itemLayer = new ItemLayer();
  const page = createElement("div.mp-page", { "aria-hidden": "true" }, itemLayer.element);
  applyPageStyle(page, starter.view);
  itemLayer.render(starter.view);
  const onclick = () => {
    editor.closeDialog();
    openStarter(editor.store, starter);
  };
  return createElement(
    "button.mp-starter",
    { type: "button", onclick },
    createElement("div.mp-thumbnail", {}, page),
    getValueLabel(starter.name),
  );
}

function openStarter(store, { name, document, view }) {
  const previousSize = store.size;
  const hasFormat = store.format.width || store.format.height || store.isSizeWired;
  const isResized = !hasFormat && `${previousSize}` !== `${view.size}`;
  const restoreSize = () => {
    store.setFormat(...previousSize);
    store.setState({ notice: null });
  };
  const sentences = [
    t("Opened {name}.", { name: getValueLabel(name) }),
    isResized && t("Its size is {size}.", { size: view.size.join(" × ") }),
    view.items.some((item) => item.cell) && t("Paste your own rows to replace its table's."),
  ];
  const actions = isResized ? [[t("Keep {size}", { size: previousSize.join(" × ") }), restoreSize]] : [];
  openDocument(store, { document }, sentences.filter(Boolean).join(" "), actions);
}

const formatJson = (store) => (store.document ? JSON.stringify(store.document, null, 2) : store.text);

export function showJsonDialog(editor, text = formatJson(editor.store), errorMessage = "") {
  const { store } = editor;
  const input = createElement("textarea.mp-json", {
    value: text,
    readOnly: store.isWired,
    spellcheck: false,
    "aria-label": t("Layout JSON"),
  });
  async function applyJson() {
    try {
      const result = await parseLayout(editor, "open_input", input.value);
      if (!result) return showJsonDialog(editor, input.value);
      editor.closeDialog();
      openDocument(store, result, t("Opened the JSON."));
    } catch (error) {
      showJsonDialog(editor, input.value, error.message);
    }
  }
  const alert = createElement("span.mp-problem", { role: "alert" }, errorMessage);
  editor.showDialog(
    "JSON",
    input,
    createElement("div.mp-actions", {}, alert, !store.isWired && createButton(t("Apply"), applyJson)),
  );
}
