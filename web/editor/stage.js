// The page and its overlays: block outlines, findings, the selection, guides and the inline text input.
import { getMovableEntries } from "./commands.js";
import { createButton, createElement, createIconButton, isComposing, positionElement } from "./dom.js";
import { getContentKey, getKind } from "./entries.js";
import { clamp, containsPoint, expandBox, getBoundingBox, getLength } from "./geometry.js";
import { getValueLabel, t } from "./i18n.js";
import { applyPageStyle, ItemLayer } from "./item_layer.js";

const HANDLES = ["nw", "n", "ne", "e", "se", "s", "sw", "w"];
const MAX_ZOOM = 8;
const ZOOM_STEP = 1.5;
const HIT_TOLERANCE = 3; // screen pixels

export class Stage {
  #itemLayer = new ItemLayer();
  #backdrop = createElement("img.mp-backdrop", { alt: "", draggable: false });
  #overlayLayer = createElement("div.mp-layer");
  #selectionFrame = createElement(
    "div.mp-frame",
    {},
    createElement("span.mp-tag"),
    HANDLES.map((name) => createElement("div.mp-handle", { "data-handle": name })),
  );
  #zoomLabel = createButton(t("Fit"), () => this.changeZoom(-Infinity), `${t("Fit the page")} (0)`);
  #zoom = 1;
  /** The overlays of the current gesture, as [class name, box] pairs. */
  gestureOverlays = [];

  constructor(store) {
    this.store = store;
    // ComfyUI ignores keys, undo and clipboard events while a text area has the focus.
    this.keyTarget = createElement("textarea.mp-keys", {
      readOnly: true,
      value: " ",
      "aria-label": t("Page. Press ? for the keys."),
    });
    this.page = createElement(
      "div.mp-page",
      {},
      this.#backdrop,
      this.#itemLayer.element,
      this.#overlayLayer,
      this.#selectionFrame,
    );
    this.scroller = createElement("div.mp-scroller", { tabIndex: -1 }, createElement("div.mp-mount", {}, this.page));
    this.zoomControls = createElement(
      "div.mp-zoom",
      {},
      createIconButton("minus", t("Zoom out"), () => this.changeZoom(-1), "-"),
      this.#zoomLabel,
      createIconButton("plus", t("Zoom in"), () => this.changeZoom(1), "+"),
    );
    this.element = createElement("div.mp-stage", {}, this.keyTarget, this.scroller);
  }

  /** Page pixels per screen pixel, including the zoom of the graph and of the page. */
  get pixelRatio() {
    return this.store.size[0] / this.page.getBoundingClientRect().width;
  }

  focus() {
    this.keyTarget.focus({ preventScroll: true });
    this.keyTarget.select(); // Safari sends no copy event without a selection
  }

  changeZoom(stepCount) {
    const { scroller } = this;
    const centerRatio = [
      (scroller.scrollLeft + scroller.clientWidth / 2) / scroller.scrollWidth,
      (scroller.scrollTop + scroller.clientHeight / 2) / scroller.scrollHeight,
    ];
    this.#zoom = clamp(this.#zoom * ZOOM_STEP ** stepCount, 1, MAX_ZOOM);
    this.page.style.setProperty("--zoom", this.#zoom);
    this.#zoomLabel.textContent = this.#zoom === 1 ? t("Fit") : `${this.#zoom.toFixed(1)}×`;
    scroller.scrollTo(
      centerRatio[0] * scroller.scrollWidth - scroller.clientWidth / 2,
      centerRatio[1] * scroller.scrollHeight - scroller.clientHeight / 2,
    );
  }

  getPagePoint(event) {
    const { left, top, width, height } = this.page.getBoundingClientRect();
    const [pageWidth, pageHeight] = this.store.size;
    return [((event.clientX - left) * pageWidth) / width, ((event.clientY - top) * pageHeight) / height];
  }

  /** Return the current box of an item or block of the view, or null if its entry was deleted. */
  getDisplayedBox({ id, box }) {
    return this.store.locations.has(id) ? this.store.transformViewBox(box, id) : null;
  }

  /** Return the smallest unlocked item or block of the view at `point`, so that a large box cannot cover a small one. */
  findViewEntryAt(point, predicate = () => true) {
    const { view, locations } = this.store;
    const tolerance = HIT_TOLERANCE * this.pixelRatio;
    let match = null;
    let minArea = Infinity;
    for (const viewEntry of view ? [...view.blocks, ...view.items] : []) {
      const box = this.getDisplayedBox(viewEntry);
      const location = locations.get(viewEntry.id);
      if (!box || location.root.locked || location.entry.locked || !predicate(viewEntry)) continue;
      const area = getLength(box, 0) * getLength(box, 1);
      if (area <= minArea && containsPoint(expandBox(box, tolerance), point)) [match, minArea] = [viewEntry, area];
    }
    return match;
  }

  /** Open a text input over item `id`, or over the `cell` ([row index, column index]) of table `id`. */
  startInlineEdit(id, cell) {
    const { store } = this;
    const entry = store.locations.get(id)?.entry;
    if (!store.isEditable || !entry || (entry.block && !cell)) return;
    const [target, key] = cell ? [entry.rows[cell[0]], cell[1]] : [entry, getContentKey(entry)];
    const cellItem = cell && store.view.items.find((item) => item.id === id && `${item.cell}` === `${cell}`);
    const box = cellItem ? this.getDisplayedBox(cellItem) : store.getBox(id);
    if (!box) return;

    const [label, placeholder] = {
      text: [t("Copy on the page"), t("Type the copy")],
      caption: [t("Caption on the page"), t("Describe what to draw here")],
      file: [t("File"), "logo.png"],
      data: [t("Address or text"), "https://example.com"],
    }[cell ? "text" : key];
    const mergeKey = Symbol("inline edit");
    const input = createElement("textarea.mp-typing", {
      value: target[key] ?? "",
      placeholder,
      "aria-label": label,
      oninput: () => store.editDocument(() => Object.assign(target, { [key]: input.value }), { mergeKey }),
      // Switching windows also fires blur, but the input remains the active element.
      onblur: () => document.activeElement === input || input.remove(),
      onkeydown: (event) => {
        if (isComposing(event)) return;
        if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey)) {
          event.preventDefault();
          event.stopPropagation();
          this.focus();
        }
      },
    });
    positionElement(input, box, store.size);
    this.page.append(input);
    input.focus({ preventScroll: true });
    input.select();
  }

  render() {
    const { store } = this;
    const { view, backdrop } = store;
    this.page.hidden = !view;
    this.element.dataset.tool = store.tool;
    if (!view) return;
    applyPageStyle(this.page, view);
    this.#itemLayer.render(view, (item) => this.getDisplayedBox(item));

    const backdropUrl = backdrop[backdrop.source];
    this.#backdrop.hidden = !backdropUrl;
    if (backdropUrl && this.#backdrop.getAttribute("src") !== backdropUrl) this.#backdrop.src = backdropUrl;
    this.#itemLayer.element.style.opacity = backdropUrl ? 1 - backdrop.opacity : 1;

    const flaggedItems = view.report.findings.flatMap((finding) =>
      finding.items.map(({ number }) => view.items[number - 1]),
    );
    const parentIds = new Set(store.selectedIds.map((id) => store.locations.get(id).parent?.id));
    this.#renderOverlays([
      ...(backdropUrl ? view.items.map((item) => ["mp-outline", this.getDisplayedBox(item)]) : []),
      ...view.blocks
        .filter(({ id }) => parentIds.has(id) || store.locations.get(id)?.parent === null)
        .map((block) => ["mp-block", this.getDisplayedBox(block)]),
      ...flaggedItems.map((item) => ["mp-flag", this.getDisplayedBox(item)]),
      ...store.selectedIds.map((id) => ["mp-selected", store.getBox(id)]),
      ["mp-ghost", this.#getSelectedRowBox()],
      ...this.gestureOverlays,
    ]);
    this.#renderSelectionFrame();
  }

  #getSelectedRowBox() {
    const { view, selectedIds, selectedRowIndex } = this.store;
    const cellItems = view.items.filter(({ id, cell }) => id === selectedIds[0] && cell?.[0] === selectedRowIndex);
    return cellItems.length ? getBoundingBox(cellItems.map((item) => this.getDisplayedBox(item))) : null;
  }

  #renderOverlays(overlays) {
    const visibleOverlays = overlays.filter(([, box]) => box);
    const { children } = this.#overlayLayer;
    while (children.length > visibleOverlays.length) this.#overlayLayer.lastChild.remove();
    for (const [index, [className, box]] of visibleOverlays.entries()) {
      const element = children[index] ?? this.#overlayLayer.appendChild(createElement("div"));
      const renderKey = `${className} ${box} ${this.store.view.size}`;
      if (element.renderKey === renderKey) continue;
      Object.assign(element, { className, renderKey });
      positionElement(element, box, this.store.view.size);
    }
  }

  #renderSelectionFrame() {
    const { store } = this;
    const frame = this.#selectionFrame;
    const movableEntries = store.isEditable ? getMovableEntries(store) : [];
    const entries = movableEntries.length ? movableEntries : store.selectedEntries;
    const boxes = entries.map(({ id }) => store.getBox(id)).filter(Boolean);
    frame.hidden = !boxes.length;
    if (!boxes.length) return;
    const box = getBoundingBox(boxes);
    positionElement(frame, box, store.view.size);
    frame.classList.toggle("mp-fixed", !movableEntries.length);
    const label =
      boxes.length > 1 ? t("{count} selected", { count: boxes.length }) : getValueLabel(getKind(entries[0]));
    frame.firstChild.textContent = `${label}  ${Math.round(getLength(box, 0))} × ${Math.round(getLength(box, 1))}`;
  }
}
