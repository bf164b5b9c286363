import assert from "node:assert/strict";
import { test } from "node:test";
import { duplicateRow, insertRows, moveRow, pasteTable, removeRow } from "../../../web/editor/table_commands.js";
import { createText, fc, openStore } from "./support.js";

const ROWS = [
  ["Soup", "Leek", "7"],
  ["Fish", "Cod", "19"],
];
const PASTED_TABLE = {
  block: "table",
  rows: [
    ["Tea", "2"],
    ["Cake", "4"],
  ],
};

const openTable = (rows) => openStore([{ id: "t", block: "table", rows, bbox: [0, 0, 500, 500] }]);
const getRows = (store) => JSON.parse(store.nodeAdapter.values.layout).items[0].rows;

test("a short row keeps its last cell in the last column, and is selected", async () => {
  const store = await openTable(ROWS);
  insertRows(store, "t", [["Desserts"], ["Tart", "8"]], 0);
  assert.deepEqual(getRows(store), [ROWS[0], ["Desserts"], ["Tart", "", "8"], ROWS[1]]);
  assert.equal(store.selectedRowIndex, 2);
});

test("several pasted rows replace the table's, and the notice's action appends them instead", async () => {
  const store = await openTable(ROWS);
  pasteTable(store, structuredClone(PASTED_TABLE));
  assert.deepEqual(getRows(store), PASTED_TABLE.rows);
  const [[, appendInstead]] = store.notice.actions;
  appendInstead();
  assert.deepEqual(getRows(store), [...ROWS, ["Tea", "", "2"], ["Cake", "", "4"]]);
});

test("without a table, pasted rows become one below the text", async () => {
  const store = await openStore([createText("title", [100, 50, 900, 200])]);
  pasteTable(store, structuredClone(PASTED_TABLE));
  assert.deepEqual(store.document.items[1].bbox, [95, 263, 906, 937]);
});

test("a row stays selected until the last one is removed", async () => {
  const store = await openTable(ROWS);
  removeRow(store, "t", 1);
  assert.equal(store.selectedRowIndex, 0);
  removeRow(store, "t", 0);
  assert.deepEqual([getRows(store), store.selectedRowIndex], [[], null]);
});

test("property: duplicating, moving and removing the selected row restores the table", () => {
  const arbitraryRows = fc.array(fc.tuple(fc.string(), fc.string()), { minLength: 1 });
  return fc.assert(
    fc.asyncProperty(arbitraryRows, fc.nat(), fc.array(fc.constantFrom(-1, 1)), async (rows, number, steps) => {
      const store = await openTable(rows);
      const rowIndex = number % rows.length;
      duplicateRow(store, "t", rowIndex);
      for (const step of steps) moveRow(store, "t", store.selectedRowIndex, step);
      assert.deepEqual(getRows(store)[store.selectedRowIndex], rows[rowIndex]);
      removeRow(store, "t", store.selectedRowIndex);
      assert.deepEqual(getRows(store), rows);
    }),
  );
});
