// Assembles the editor's components, and manages its dialog and its full-screen mode.
import { addClipboardListeners } from "./clipboard.js";
import { createButton, createElement, createIconButton } from "./dom.js";
import { addGestureListeners } from "./gestures.js";
import { t } from "./i18n.js";
import { addKeyListeners } from "./keyboard.js";
import { RowPreviewBar } from "./row_preview.js";
import { InspectorPanel, LayersPanel } from "./side_panels.js";
import { Stage } from "./stage.js";
import { MessageBar, PreflightPanel } from "./status_panels.js";
import { Store } from "./store.js";
import { Toolbar } from "./toolbar.js";

export class Editor {
  dialog = null;
  #fullScreenElement = null;
  #animationFrameId = null;
  #tabButtons;

  constructor(nodeAdapter) {
    this.store = new Store(nodeAdapter, () => this.#scheduleRender());
    this.stage = new Stage(this.store);
    const pageComponents = [new Toolbar(this), new RowPreviewBar(this.store), this.stage, new MessageBar(this)];
    const panels = [new LayersPanel(this.store), new InspectorPanel(this.store), new PreflightPanel(this.store)];
    this.components = [...pageComponents, ...panels];
    this.#tabButtons = Object.entries({ inspector: t("Inspector"), layers: t("Layers") }).map(([name, label]) =>
      Object.assign(
        createButton(label, () => this.#showTab(name)),
        { name },
      ),
    );
    // With data-capture-wheel, Vue nodes let the panels scroll while the editor has the focus.
    this.root = createElement(
      "div.mp-editor",
      { "data-capture-wheel": "true", "aria-busy": "true" },
      pageComponents.map((component) => component.element),
      this.stage.zoomControls,
      createElement("div.mp-tabs", {}, this.#tabButtons),
      panels.map((panel) => panel.element),
    );
    this.element = createElement("div.mp-widget", {}, this.root);
    this.#showTab("inspector");

    addGestureListeners(this);
    addKeyListeners(this);
    addClipboardListeners(this);
    this.#addFocusListeners();
    this.root.addEventListener("contextmenu", (event) => {
      if (event.target.matches("input, textarea")) event.stopPropagation();
    });
  }

  get isFullScreen() {
    return Boolean(this.#fullScreenElement);
  }

  setFullScreen(isEnabled) {
    if (isEnabled === this.isFullScreen) return;
    if (isEnabled) {
      this.#fullScreenElement = createElement(
        "dialog.mp-full-screen",
        { onclose: () => this.setFullScreen(false) },
        this.root,
      );
      document.body.append(this.#fullScreenElement);
      this.#fullScreenElement.showModal();
    } else {
      this.element.append(this.root);
      this.#fullScreenElement.remove();
      this.#fullScreenElement = null;
    }
    this.stage.focus();
  }

  /** Show a modal dialog over the editor. The promise resolves when it is closed. */
  showDialog(title, ...content) {
    this.closeDialog();
    const closeButton = createIconButton("close", t("Close"), () => this.closeDialog(), "Esc");
    const heading = createElement("div.mp-heading", {}, createElement("strong", {}, title), closeButton);
    const element = createElement(
      "div.mp-dialog",
      { role: "dialog", "aria-label": title, tabIndex: -1 },
      heading,
      content,
    );
    for (const child of this.root.children) child.inert = true;
    this.root.append(element);
    (element.querySelector("input, textarea, .mp-starter") ?? element).focus({ preventScroll: true });
    return new Promise((onClose) => {
      this.dialog = { element, onClose };
    });
  }

  closeDialog() {
    if (!this.dialog) return;
    this.dialog.element.remove();
    this.dialog.onClose();
    this.dialog = null;
    for (const child of this.root.children) child.inert = false;
    this.stage.focus();
  }

  #showTab(name) {
    this.root.dataset.tab = name;
    for (const button of this.#tabButtons) button.ariaPressed = button.name === name;
  }

  /** Focus the page after a click outside a field or a choice in a menu, so that keys do not reach the graph. */
  #addFocusListeners() {
    this.root.addEventListener("click", (event) => {
      const isField =
        event.target.closest("input, textarea, select, label") || document.activeElement.matches(".mp-typing");
      if (event.detail && !isField && !this.dialog) this.stage.focus();
    });
    this.root.addEventListener("change", ({ target }) => {
      if (target.matches(".mp-menu") && !this.dialog) this.stage.focus();
    });
  }

  #scheduleRender() {
    this.root.ariaBusy = true;
    this.#animationFrameId ??= requestAnimationFrame(() => {
      this.#animationFrameId = null;
      for (const component of this.components) component.render();
      this.root.ariaBusy = this.store.isBusy;
    });
  }
}
