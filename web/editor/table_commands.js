// Commands that edit the rows of a table block.
import { addEntriesAtSelection } from "./commands.js";
import { findFreeBox, getDefaultBox } from "./entries.js";
import { t } from "./i18n.js";
import { postLayoutRequest } from "./server.js";

function getRows(store, id) {
  const table = store.locations.get(id).entry;
  table.rows ??= [];
  return table.rows;
}

/** Paste into the selected table or the only table, or else add one. A single row is inserted; several replace all. */
export function pasteTable(store, pastedTable) {
  const tables = store.entries.filter((entry) => entry.block === "table");
  const table = tables.find(({ id }) => store.selectedIds.includes(id)) ?? (tables.length === 1 && tables[0]);
  if (!table) return addEntriesAtSelection(store, [pastedTable], [findFreeBox(store) ?? getDefaultBox(store, "table")]);
  const { selectedRowIndex } = store;
  const { rows, header } = pastedTable;
  if (rows.length === 1) {
    insertRows(store, table.id, rows, selectedRowIndex);
    if (selectedRowIndex === null) store.showNotice(t("Added as the last row. ↑ and ↓ move it."));
    return;
  }
  const rowCounts = { count: rows.length, before: table.rows?.length ?? 0 };
  store.setSelection([table.id]);
  store.editDocument(() => Object.assign(table, { rows, header }));
  const undoAndInsert = () => {
    store.undo();
    insertRows(store, table.id, rows, selectedRowIndex);
  };
  store.showNotice(t("{count} rows took the place of the table's {before}.", rowCounts), {
    actions: [[t("Add them instead"), undoAndInsert]],
  });
}

/** Have the server parse `text` as rows, and insert them. Resolve to whether that succeeded. */
export function insertRowsFromText(store, id, text, afterIndex = store.selectedRowIndex) {
  return store.runAction(async () =>
    insertRows(store, id, (await postLayoutRequest("rows", text)).table.rows, afterIndex),
  );
}

/** Insert `newRows` after the row at `afterIndex`, or at the end if that is null, and select the last of them. */
export function insertRows(store, id, newRows, afterIndex) {
  const rows = getRows(store, id);
  const columnCount = Math.max(0, ...rows.map((row) => row.length));
  // A short row keeps its last cell, usually a price, in the last column.
  const paddedRows = newRows.map((row) =>
    row.length > 1 && row.length < columnCount
      ? row.toSpliced(-1, 0, ...Array(columnCount - row.length).fill(""))
      : row,
  );
  const index = Math.min((afterIndex ?? Infinity) + 1, rows.length);
  store.editDocument(() => rows.splice(index, 0, ...paddedRows));
  store.setSelection([id], index + newRows.length - 1);
}

export function duplicateRow(store, id, rowIndex) {
  insertRows(store, id, [[...getRows(store, id)[rowIndex]]], rowIndex);
}

export function moveRow(store, id, rowIndex, step) {
  const rows = getRows(store, id);
  if (!store.isEditable || !rows[rowIndex + step]) return;
  store.editDocument(() => rows.splice(rowIndex + step, 0, ...rows.splice(rowIndex, 1)));
  store.setSelection([id], rowIndex + step);
}

export function removeRow(store, id, rowIndex) {
  const rows = getRows(store, id);
  store.editDocument(() => rows.splice(rowIndex, 1));
  // A row stays selected, so that the next Delete does not remove the whole table.
  store.setSelection([id], rows.length ? Math.min(rowIndex, rows.length - 1) : null);
}
