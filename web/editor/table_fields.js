// The inspector's fields for the cells and columns of a table block.
import { createButton, createElement, createIconButton, getKeyTarget, isComposing } from "./dom.js";
import { bindProperty, createSection } from "./form.js";
import { t } from "./i18n.js";
import { insertRows, insertRowsFromText, moveRow, removeRow } from "./table_commands.js";

/** Return [row count, column count] of the cell grid, which has at least two columns. */
export const getTableShape = ({ rows = [] }) => [rows.length, Math.max(2, ...rows.map((row) => row.length))];

export function createTableFields(form, id) {
  const { store } = form;
  const getTable = () => store.locations.get(id)?.entry ?? {};
  const [, columnCount] = getTableShape(getTable());

  const newRowsInput = createElement("textarea", {
    rows: 2,
    placeholder: t("Paste or type more rows:\nFlat white 4.50"),
    "aria-label": t("More rows"),
  });
  const addRows = async () => {
    if (await insertRowsFromText(store, id, newRowsInput.value)) newRowsInput.value = "";
  };
  const addColumn = () =>
    store.editDocument(() => {
      for (const row of getTable().rows ?? []) row.push(...Array(columnCount + 1 - row.length).fill(""));
    });
  const header = bindProperty(() => [getTable()], "header");

  return [
    createSection(t("Rows"), [
      createElement("p.mp-hint", {}, t("Enter adds a row below. New rows go after the chosen one.")),
      createCellGrid(form, id, getTable),
      newRowsInput,
      createElement(
        "div.mp-row",
        {},
        createButton(t("Add rows"), addRows),
        createButton(t("Add column"), addColumn),
        form.createCheckbox(t("Header"), header),
      ),
    ]),
    Array.from({ length: columnCount }, (_, index) =>
      createSection(t("Column {number}", { number: index + 1 }), createColumnFields(form, getTable, index), false),
    ),
  ];
}

function createCellGrid(form, id, getTable) {
  const { store } = form;
  const getRows = () => getTable().rows ?? [];
  const [, columnCount] = getTableShape(getTable());
  // After a row is inserted, the grid is rebuilt in the next animation frame.
  const focusSelectedRow = (panel) =>
    requestAnimationFrame(() =>
      panel.querySelector(`[data-row="${store.selectedRowIndex}"]`)?.focus({ preventScroll: true }),
    );

  function createCellInput(rowIndex, columnIndex) {
    const input = createElement("textarea", {
      rows: 1,
      "data-row": rowIndex,
      "aria-label": t("Row {row}, column {column}", { row: rowIndex + 1, column: columnIndex + 1 }),
      onclick: () => store.setSelection([id], rowIndex),
      onkeydown(event) {
        if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || isComposing(event)) return;
        event.preventDefault();
        insertRows(store, id, [[""]], rowIndex);
        focusSelectedRow(input.closest("fieldset"));
      },
      onpaste(event) {
        const text = event.clipboardData.getData("text/plain");
        if (!text.trim().includes("\t")) return; // the text of one cell, not spreadsheet rows
        event.preventDefault();
        getKeyTarget(input).focus({ preventScroll: true });
        insertRowsFromText(store, id, text, rowIndex);
      },
    });
    form.addUpdateListener(() => input.classList.toggle("mp-chosen", store.selectedRowIndex === rowIndex));
    return form.bindInput(input, {
      get: () => getRows()[rowIndex]?.[columnIndex],
      set(text = "") {
        const row = getRows()[rowIndex];
        while (row.length < columnIndex) row.push("");
        row[columnIndex] = text;
      },
    });
  }

  const controls = getRows().flatMap((_, rowIndex) => [
    ...Array.from({ length: columnCount }, (_, columnIndex) => createCellInput(rowIndex, columnIndex)),
    createIconButton("up", t("Move row {row} up", { row: rowIndex + 1 }), () => moveRow(store, id, rowIndex, -1)),
    createIconButton("close", t("Delete row {row}", { row: rowIndex + 1 }), () => removeRow(store, id, rowIndex)),
  ]);
  const grid = createElement("div.mp-cells", {}, controls);
  grid.style.gridTemplateColumns = `repeat(${columnCount - 1}, minmax(0, 3fr)) minmax(44px, 1fr) auto auto`;
  return grid;
}

function createColumnFields(form, getTable, columnIndex) {
  // The column's object is added to the document only when one of its properties is set.
  const column = new Proxy(
    {},
    {
      get: (_, key) => getTable().columns?.[columnIndex]?.[key],
      set(_, key, value) {
        const table = getTable();
        table.columns ??= [];
        while (table.columns.length <= columnIndex) table.columns.push({});
        table.columns[columnIndex][key] = value;
        return true;
      },
      deleteProperty: (_, key) => delete getTable().columns?.[columnIndex]?.[key],
    },
  );
  const getTargets = () => [column];
  const positionChoices = [
    [true, t("Under column 1")],
    [false, t("In its own column")],
  ];
  return [
    form.createTextField(t("Caption"), bindProperty(getTargets, "caption")),
    form.createStyleFields(getTargets),
    columnIndex > 0 &&
      form.createSelectField(t("Place"), bindProperty(getTargets, "below"), positionChoices, t("Auto")),
  ];
}
