// Previews the layout with one row of a batch's table filled in. The document keeps its placeholders.
import { addTextItem } from "./commands.js";
import { createButton, createElement, createIconButton, createRenderer, getKeyTarget } from "./dom.js";
import { t } from "./i18n.js";

/** Dispatched on `window` when the file of a table may have changed. */
export const TABLE_CHANGE_EVENT = "moss-press-table";

// A batch fills the placeholders of every text in a layout, except in the names of colors and styles.
const PLACEHOLDER_INPUTS = "textarea:not(.mp-keys), input[type=text]:not(.mp-name)";

/** The state of the preview. `onChange` requests a new view. */
export class RowPreview {
  /** The batch node's `table`, `sheet`, `locale` and `encoding`, or null. */
  source = null;
  /** From the last view: the row's `number`, `previous` and `next`, and the table's `count` and `columns`. */
  row = null;
  isEnabled = true;
  #requestedRowNumber = 0; // the server selects the nearest row that has data
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** The query parameters to add to a view request. */
  get query() {
    return this.source && this.isEnabled ? { ...this.source, row: this.#requestedRowNumber } : {};
  }

  setSource(source) {
    if (JSON.stringify(source) === JSON.stringify(this.source)) return;
    const isSameTable = source?.table === this.source?.table && source?.sheet === this.source?.sheet;
    Object.assign(this, { source, row: isSameTable ? this.row : null });
    this.showRow(isSameTable ? this.#requestedRowNumber : 0);
  }

  reloadTable() {
    if (this.source) this.showRow();
  }

  showRow(rowNumber = this.#requestedRowNumber) {
    this.#requestedRowNumber = rowNumber;
    this.isEnabled = true;
    this.#onChange();
  }

  /** `direction` is "previous" or "next". */
  showAdjacentRow(direction) {
    if (this.source && this.row?.[direction] != null) this.showRow(this.row[direction]);
  }

  showPlaceholders() {
    this.isEnabled = false;
    this.#onChange();
  }
}

/** The bar that selects the previewed row, and inserts a placeholder for a column. */
export class RowPreviewBar {
  constructor(store) {
    const { preview } = store;
    this.store = store;
    this.checkbox = createElement("input", {
      type: "checkbox",
      onchange: () => (preview.isEnabled ? preview.showPlaceholders() : preview.showRow()),
    });
    this.previousButton = createIconButton(
      "previous",
      t("Previous row"),
      () => preview.showAdjacentRow("previous"),
      "PageUp",
    );
    this.nextButton = createIconButton("next", t("Next row"), () => preview.showAdjacentRow("next"), "PageDown");
    this.rowNumberInput = createElement("input", {
      type: "number",
      min: 0,
      required: true,
      title: t("The row's number in the spreadsheet"),
      "aria-label": t("Row number"),
      oninput: ({ target }) => target.validity.valid && preview.showRow(target.valueAsNumber),
      onkeydown: (event) => event.key === "Enter" && getKeyTarget(this.element).focus({ preventScroll: true }),
      onblur: () => store.notifyChange(),
    });
    this.rowCountLabel = createElement("span.mp-hint");
    const columnList = createElement("div.mp-columns", { role: "group", "aria-label": t("Columns of the table") });
    this.renderColumns = createRenderer(columnList, ([names, isEditable]) =>
      names.map((name) => this.#createColumnButton(name, isEditable)),
    );
    const title = t("Untick to see the placeholders. Either way, you edit the placeholders.");
    this.element = createElement(
      "div.mp-run",
      { role: "group", "aria-label": t("Print run"), hidden: true },
      createElement("label.mp-check", { title }, this.checkbox, t("Show row")),
      [this.previousButton, this.rowNumberInput, this.nextButton, this.rowCountLabel],
      [createElement("span", {}, t("Insert")), columnList],
    );
  }

  render() {
    const { preview, isEditable } = this.store;
    const { row } = preview;
    this.element.hidden = !preview.source;
    if (!preview.source) return;
    this.checkbox.checked = preview.isEnabled;
    this.previousButton.disabled = row?.previous == null;
    this.nextButton.disabled = row?.next == null;
    if (document.activeElement !== this.rowNumberInput) this.rowNumberInput.value = row?.number ?? "";
    this.rowCountLabel.textContent = row?.count ? t("{count} in all", { count: row.count }) : "";
    this.renderColumns([(row?.columns ?? []).filter((name) => /^[^{}]+$/.test(name)), isEditable]);
  }

  #createColumnButton(name, isEditable) {
    const onclick = (event) => {
      event.stopPropagation(); // otherwise the editor would move the focus to the page
      this.#insertPlaceholder(`{{${name}${event.shiftKey ? "?" : ""}}}`);
    };
    const title = t("Insert {placeholder} where you are typing, or as new text. With Shift, it may be empty.", {
      placeholder: `{{${name}}}`,
    });
    const onmousedown = (event) => event.preventDefault(); // keeps the caret in its input
    return Object.assign(createButton(name, onclick, title), { disabled: !isEditable, onmousedown });
  }

  #insertPlaceholder(placeholder) {
    const input = document.activeElement;
    if (this.element.parentNode.contains(input) && input.matches(PLACEHOLDER_INPUTS)) {
      input.setRangeText(placeholder, input.selectionStart, input.selectionEnd, "end");
      input.dispatchEvent(new Event("input"));
    } else {
      addTextItem(this.store, placeholder);
      getKeyTarget(this.element).focus({ preventScroll: true });
    }
  }
}
