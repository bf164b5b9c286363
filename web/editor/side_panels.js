// The two tabs beside the page: the inspector and the list of layers.
import { toggleFlag } from "./commands.js";
import {
  createElement,
  createIcon,
  createIconButton,
  createRenderer,
  isMultiSelectEvent,
  scrollToChild,
} from "./dom.js";
import { getDisplayName, getKind } from "./entries.js";
import { Form } from "./form.js";
import { t } from "./i18n.js";
import { createPageFields } from "./page_fields.js";
import { createSelectionFields } from "./selection_fields.js";
import { getTableShape } from "./table_fields.js";

/** Shows the fields of the selection, or of the page when nothing is selected. */
export class InspectorPanel {
  #fieldset = createElement("fieldset");
  element = createElement("div.mp-inspector", { role: "group", "aria-label": t("Inspector") }, this.#fieldset);
  #renderedSelectionKey = "";
  #renderedRowIndex = null;

  constructor(store) {
    this.store = store;
    this.form = new Form(store);
    this.renderFields = createRenderer(this.#fieldset, () => {
      this.form.clearUpdateListeners();
      if (!store.document) return [];
      return store.selectedIds.length ? createSelectionFields(this.form) : createPageFields(this.form);
    });
  }

  render() {
    const { document, selectedEntries, locations, selectedIds, selectedRowIndex } = this.store;
    // The controls are rebuilt only when this data changes. Otherwise only their values are updated.
    this.renderFields([
      document && [Object.keys(document.styles ?? {}), Object.keys(document.palette ?? {})],
      selectedEntries.map((entry) => [
        entry.id,
        getKind(entry),
        entry.exact,
        locations.get(entry.id).parent?.id,
        entry.rows && getTableShape(entry),
      ]),
      [this.store.isAlternateFormat, selectedIds.length && locations.size],
    ]);
    this.form.updateControls();
    this.#fieldset.disabled = !this.store.isEditable;
    if (this.#renderedSelectionKey !== selectedIds.join()) this.element.scrollTop = 0;
    this.#renderedSelectionKey = selectedIds.join();
    const cell =
      this.#renderedRowIndex !== selectedRowIndex && this.element.querySelector(`[data-row="${selectedRowIndex}"]`);
    if (cell) scrollToChild(this.element, cell);
    this.#renderedRowIndex = selectedRowIndex;
  }
}

/** Lists the entries in the prompt's order, in which a later entry is in front of an earlier one. */
export class LayersPanel {
  element = createElement("div.mp-layers", { role: "group", "aria-label": t("Layers") });
  #renderedSelectionKey = "";

  constructor(store) {
    this.store = store;
    this.renderRows = createRenderer(this.element, (layers) =>
      layers.length
        ? layers.map((layer) => this.#createRow(layer))
        : createElement("p.mp-hint", {}, t("Nothing on the page yet.")),
    );
  }

  render() {
    const { locations, selectedIds } = this.store;
    this.renderRows(
      [...locations.values()].map(({ entry, depth }) => [
        entry.id,
        getKind(entry),
        getDisplayName(entry),
        depth,
        entry.locked,
        entry.hidden,
      ]),
    );
    const selectedIdSet = new Set(selectedIds);
    const hasNewSelection = this.#renderedSelectionKey !== selectedIds.join();
    for (const row of this.element.querySelectorAll(".mp-layer-row")) {
      const ariaPressed = String(selectedIdSet.has(row.dataset.id));
      if (row.firstChild.ariaPressed !== ariaPressed) row.firstChild.ariaPressed = ariaPressed;
      if (hasNewSelection && row.dataset.id === selectedIds.at(-1)) scrollToChild(this.element, row);
    }
    this.#renderedSelectionKey = selectedIds.join();
  }

  #createRow([id, kind, name, depth, isLocked, isHidden]) {
    const { store } = this;
    const onclick = (event) => {
      const otherIds = store.selectedIds.filter((selectedId) => selectedId !== id);
      if (isMultiSelectEvent(event)) store.setSelection(store.selectedIds.includes(id) ? otherIds : [...otherIds, id]);
      else store.setSelection([id]);
    };
    const toggleButtons = [
      ["hide", t("Hide {name}", { name }), "hidden", isHidden],
      ["lock", t("Lock {name}", { name }), "locked", isLocked],
    ].map(([iconName, label, key, isSet]) => {
      const button = createIconButton(iconName, label, () => toggleFlag(store, key, [store.locations.get(id).entry]));
      button.ariaPressed = Boolean(isSet);
      return button;
    });
    const nameButton = createElement(
      "button.mp-layer-name",
      { type: "button", onclick },
      createIcon(kind),
      createElement("span", {}, name),
    );
    nameButton.style.paddingLeft = `${6 + 12 * depth}px`;
    return createElement(
      `div.mp-layer-row${isHidden ? ".mp-faded" : ""}`,
      { "data-id": id },
      nameButton,
      toggleButtons,
    );
  }
}
