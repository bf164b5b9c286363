// The tool buttons and menus above the page.
import { showJsonDialog, showShortcutsDialog, showStartersDialog } from "./dialogs.js";
import { chooseFile, createButton, createElement, createIconButton, createRenderer } from "./dom.js";
import { getValueLabel, t } from "./i18n.js";
import { downloadLayout, openFile, setBackdropFile } from "./import_export.js";
import { TOOL_KEYS } from "./keyboard.js";

const FORMATS = [
  ["1:1", 1024, 1024],
  ["4:5", 1080, 1350],
  ["2:3", 1024, 1536],
  ["A4", 1120, 1584],
  ["9:16", 1080, 1920],
  ["3:2", 1536, 1024],
  ["16:9", 1920, 1080],
  ["3:1", 1920, 640],
];

/** Return a drop-down of `actions`, which are [label, callback] pairs. It shows `title` again after each use. */
function createMenu(title, actions) {
  const options = actions.map(([label]) => createElement("option", {}, label));
  const select = createElement(
    "select.mp-menu",
    { "aria-label": title },
    createElement("option", { value: "", hidden: true }, title),
    options,
  );
  select.onchange = () => {
    const [, callback] = actions[select.selectedIndex - 1];
    select.value = "";
    callback();
  };
  return select;
}

function createFileMenu(editor) {
  const { store } = editor;
  return createMenu(t("File"), [
    [t("Open JSON, PNG or rows…"), () => chooseFile(".json,.png,.csv,.tsv,.txt", (file) => openFile(editor, file))],
    [t("Edit as JSON"), () => showJsonDialog(editor)],
    [t("Save the layout"), () => downloadLayout(store, "document")],
    [t("Export the official draft"), () => downloadLayout(store, "draft")],
    [t("Export the prompt"), () => downloadLayout(store, "prompt")],
  ]);
}

function createBackdropMenu(store) {
  return createMenu(t("Backdrop"), [
    [t("Last result"), () => store.setBackdrop({ source: "result" })],
    [t("An image…"), () => chooseFile("image/*", (file) => setBackdropFile(store, file))],
    [t("None"), () => store.setBackdrop({ source: "none" })],
  ]);
}

function createToolButton({ store, stage }, tool, shortcut) {
  const selectTool = () => {
    store.setState({ tool });
    stage.focus();
  };
  const button = createIconButton(tool, t("{kind} tool", { kind: getValueLabel(tool) }), selectTool, shortcut);
  button.dataset.tool = tool;
  return button;
}

export class Toolbar {
  constructor(editor) {
    const { store } = editor;
    this.store = store;
    this.toolButtons = Object.entries(TOOL_KEYS).map(([tool, shortcut]) => createToolButton(editor, tool, shortcut));
    this.undoButton = createIconButton("undo", t("Undo"), () => store.undo(), "Ctrl+Z");
    this.redoButton = createIconButton("redo", t("Redo"), () => store.redo(), "Ctrl+Shift+Z");
    this.startersButton = createButton(t("Starters"), () => showStartersDialog(editor));
    this.formatSelect = createElement("select.mp-menu", {
      "aria-label": t("Format"),
      title: t("Sets the node's width and height"),
      onchange: () => store.setFormat(...this.formatSelect.value.split(",").map(Number)),
    });
    this.renderFormatOptions = createRenderer(this.formatSelect, (choices) =>
      choices.map(([label, ...size]) => createElement("option", { value: size.join() }, label)),
    );
    this.opacitySlider = createElement("input", {
      type: "range",
      min: 0,
      max: 1,
      step: 0.05,
      "aria-label": t("Backdrop strength"),
      title: t("From the layout to the image"),
      oninput: () => store.setBackdrop({ opacity: this.opacitySlider.valueAsNumber }),
    });
    this.element = createElement(
      "div.mp-toolbar",
      { role: "toolbar", "aria-label": t("Tools") },
      createElement("div.mp-row.mp-tight.mp-tools", {}, this.toolButtons),
      createElement("div.mp-row.mp-tight", {}, this.undoButton, this.redoButton),
      createElement("span.mp-spacer"),
      this.startersButton,
      createFileMenu(editor),
      this.formatSelect,
      createBackdropMenu(store),
      this.opacitySlider,
      createButton("?", () => showShortcutsDialog(editor), t("Keys")),
      createIconButton("expand", t("Full screen"), () => editor.setFullScreen(!editor.isFullScreen), "F"),
    );
  }

  render() {
    const { store } = this;
    for (const button of this.toolButtons) {
      button.ariaPressed = button.dataset.tool === store.tool;
      button.disabled = !store.isEditable;
    }
    this.undoButton.disabled = !store.isEditable || !store.undoStack.length;
    this.redoButton.disabled = !store.isEditable || !store.redoStack.length;
    this.startersButton.disabled = store.isWired;
    this.opacitySlider.hidden = !store.backdrop[store.backdrop.source];
    this.opacitySlider.value = store.backdrop.opacity;

    const nodeSize = [store.format.width, store.format.height];
    const documentLabel = t("Design") + (store.document ? `  ${store.document.width} × ${store.document.height}` : "");
    const choices = [
      [documentLabel, 0, 0],
      ...FORMATS.map(([name, ...size]) => [`${name}  ${size.join(" × ")}`, ...size]),
    ];
    if (!choices.some(([, ...size]) => `${size}` === `${nodeSize}`))
      choices.push([store.size.join(" × "), ...nodeSize]);
    this.renderFormatOptions(choices);
    this.formatSelect.value = nodeSize.join();
    this.formatSelect.disabled = store.isSizeWired;
  }
}
