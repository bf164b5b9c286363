// Handles copy, cut, paste and drop events.
import {
  addEntriesAtSelection,
  addTextItem,
  DUPLICATE_OFFSET,
  getSelectionRoots,
  removeSelection,
} from "./commands.js";
import { getDefaultBox } from "./entries.js";
import { translateBox } from "./geometry.js";
import { t } from "./i18n.js";
import { assertNotWired, openDocument, openFile, parseLayout } from "./import_export.js";
import { pasteTable, removeRow } from "./table_commands.js";

const ENTRIES_PREFIX = '{"moss_press_entries":';
const ROW_PREFIX = '{"moss_press_row":';

export function addClipboardListeners(editor) {
  const { root, stage, store } = editor;
  const addListener = (element, type, handleData) =>
    element.addEventListener(type, (event) => {
      // Otherwise ComfyUI would paste nodes, or replace this workflow with that of a dropped PNG.
      event.preventDefault();
      event.stopPropagation();
      handleData(event.clipboardData ?? event.dataTransfer);
    });
  const pasteData = (data) => {
    const text = data.getData("text/plain");
    // A spreadsheet copies an image of the cells together with their text.
    if (data.files.length && !text.includes("\t")) openFile(editor, data.files[0]);
    else if (text.trim()) pasteText(editor, text);
  };
  addListener(stage.keyTarget, "copy", (data) => copySelection(store, data));
  addListener(stage.keyTarget, "cut", (data) => {
    copySelection(store, data);
    if (store.selectedRowIndex === null) removeSelection(store);
    else removeRow(store, store.selectedIds[0], store.selectedRowIndex);
  });
  addListener(stage.keyTarget, "paste", pasteData);
  addListener(root, "dragover", () => {});
  addListener(root, "drop", pasteData);
}

function copySelection(store, data) {
  const row = store.selectedEntries[0]?.rows?.[store.selectedRowIndex];
  if (row) return data.setData("text/plain", JSON.stringify({ moss_press_row: row }));
  const entries = getSelectionRoots(store).map(({ entry }) => ({
    ...entry,
    bbox: store.getBox(entry.id) ?? undefined,
  }));
  const { styles, palette } = store.document ?? {};
  if (entries.length) data.setData("text/plain", JSON.stringify({ moss_press_entries: entries, styles, palette }));
}

function pasteText(editor, text) {
  const { store } = editor;
  return store.runAction(async () => {
    assertNotWired(store);
    if (text.startsWith(ROW_PREFIX))
      return pasteTable(store, { block: "table", rows: [JSON.parse(text).moss_press_row] });
    if (text.startsWith(ENTRIES_PREFIX)) return pasteEntries(store, JSON.parse(text));
    const result = await parseLayout(editor, "paste", text);
    if (!result) return;
    if (result.document) return openDocument(store, result, t("Opened the pasted layout."));
    const hasColumns = result.table.rows.filter((row) => row.length > 1).length > 1;
    if (hasColumns || store.selectedEntries[0]?.block === "table") pasteTable(store, result.table);
    else addTextItem(store, text.trim().replace(/\r\n/g, "\n"));
  });
}

function pasteEntries(store, { moss_press_entries: entries, styles, palette }) {
  const { document } = store;
  if (document) {
    // The styles and the referenced colors are pasted too, unless the document already defines their names.
    document.styles = styles || document.styles ? { ...styles, ...document.styles } : undefined;
    const pastedJson = JSON.stringify([entries, styles]);
    const usedColors = Object.entries(palette ?? {}).filter(([name]) => pastedJson.includes(JSON.stringify(name)));
    if (usedColors.length) document.palette = { ...Object.fromEntries(usedColors), ...document.palette };
  }
  const boxes = entries.map(({ bbox }) => (bbox ? translateBox(bbox, DUPLICATE_OFFSET) : getDefaultBox(store, "text")));
  addEntriesAtSelection(store, entries, boxes);
}
