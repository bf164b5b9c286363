// The editor's state: the document, the server's view of it, the selection and the undo history.
import { roundBox, transformBox } from "./geometry.js";
import { RowPreview } from "./row_preview.js";
import { OfflineError, postLayoutRequest } from "./server.js";

const MAX_UNDO_STEPS = 200;
const RECORD_DELAY_MS = 300;
const RETRY_DELAY_MS = 2000;

export class Store {
  document = null;
  view = null;
  error = null;
  notice = null;
  selectedIds = [];
  /** The index of the selected row while one table is selected, or null. */
  selectedRowIndex = null;
  tool = "select";
  isWired = false;
  /** The node's `width` and `height`, where 0 means the document's own. */
  format = { width: 0, height: 0 };
  backdrop = { source: "none", file: null, result: null, opacity: 0.7 };
  preview = new RowPreview(() => this.refreshView());
  undoStack = [];
  redoStack = [];
  /** By id, in document order: the `entry`, its `siblings` array, `parent` block, top-level `root` and `depth`. */
  locations = new Map();

  #text;
  #idCounter = 0;
  #mergeKey = null;
  #hasUncommittedEdit = false;
  #pendingOpenCount = 0;
  #isFetchingView = false;
  #isViewStale = false;
  #isSavedWithoutFinish = false;
  #viewBoxes = new Map();
  #recordTimer;

  constructor(nodeAdapter, onChange) {
    this.nodeAdapter = nodeAdapter;
    this.notifyChange = onChange;
  }

  get isBusy() {
    return this.#pendingOpenCount > 0 || this.#isFetchingView;
  }

  get isEditable() {
    return Boolean(this.document) && !this.isWired;
  }

  get isSizeWired() {
    return this.nodeAdapter.isWired("width") || this.nodeAdapter.isWired("height");
  }

  /** Whether the displayed size differs from the document's own. */
  get isAlternateFormat() {
    return Boolean(this.document) && this.size.join() !== [this.document.width, this.document.height].join();
  }

  get text() {
    return this.#text ?? "";
  }

  /** The displayed page size: `format`, or else the document's size. */
  get size() {
    return [this.format.width || this.document?.width || 1024, this.format.height || this.document?.height || 1024];
  }

  /** The key of the displayed size in an entry's `formats`. */
  get formatKey() {
    return this.size.join("x");
  }

  /** Every entry at any depth, in document order. */
  get entries() {
    return [...this.locations.values()].map(({ entry }) => entry);
  }

  get selectedEntries() {
    return this.selectedIds.map((id) => this.locations.get(id).entry);
  }

  /** Read the node's inputs, and apply those that have changed. */
  syncWithNode() {
    const { isWired, layout, width, height } = this.nodeAdapter.getInputs();
    const isResized = width !== this.format.width || height !== this.format.height;
    const result = this.nodeAdapter.getLastImageUrl();
    if (result !== this.backdrop.result) this.setBackdrop({ result });
    if (isWired !== this.isWired) this.setState({ isWired, tool: "select" });
    this.format = { width, height };
    this.preview.setSource(this.nodeAdapter.getBatchSource());
    const wasSavedWithoutFinish = this.#isSavedWithoutFinish;
    this.#isSavedWithoutFinish = this.nodeAdapter.isSavedWithoutFinish();
    // A prompt stores no size, so it is parsed again for each new one.
    const hasOwnSize = this.document && this.text.startsWith('{"version"');
    if (layout !== this.#text || (isResized && !hasOwnSize)) this.#openText(layout);
    else if (isResized || wasSavedWithoutFinish !== this.#isSavedWithoutFinish) this.refreshView();
  }

  setState(state) {
    Object.assign(this, state);
    this.notifyChange();
  }

  setBackdrop(properties) {
    this.setState({ backdrop: { ...this.backdrop, ...properties } });
  }

  setFormat(width, height) {
    this.nodeAdapter.setValue("width", width);
    this.nodeAdapter.setValue("height", height);
    this.nodeAdapter.recordChange();
    this.syncWithNode();
  }

  setSelection(ids, selectedRowIndex = null) {
    this.#mergeKey = null;
    this.setState({ selectedIds: [...new Set(ids)].filter((id) => this.locations.has(id)), selectedRowIndex });
  }

  /** Whether entry `id` is entry `ancestorId` or one of its descendants. */
  isWithin(id, ancestorId) {
    const { parent } = this.locations.get(id);
    return id === ancestorId || (Boolean(parent) && this.isWithin(parent.id, ancestorId));
  }

  /** `actions` are [label, callback] pairs, which are shown as buttons beside `text`. */
  showNotice(text, { actions = [], isError = false } = {}) {
    this.setState({ notice: { text, actions, isError } });
  }

  /** Await `action`, and return whether it succeeded. An error is shown as a notice. */
  async runAction(action) {
    try {
      await action();
      return true;
    } catch (error) {
      this.showNotice(error.message, { isError: true });
      return false;
    }
  }

  /**
   * Call `mutate(document)` as one undo step, which consecutive edits with the same `mergeKey` share. An `isInterim`
   * edit is not written to the node until `commitEdit`, because Vue nodes would render again for each step of a drag.
   */
  editDocument(mutate, { mergeKey = null, isInterim = false } = {}) {
    if (!this.isEditable) return;
    const previousJson = JSON.stringify(this.document);
    mutate(this.document);
    if (JSON.stringify(this.document) === previousJson) return;
    if (mergeKey === null || mergeKey !== this.#mergeKey) {
      this.undoStack = [...this.undoStack.slice(1 - MAX_UNDO_STEPS), previousJson];
    }
    this.#mergeKey = mergeKey;
    this.redoStack = [];
    this.notice = null;
    this.#hasUncommittedEdit = true;
    if (isInterim) this.notifyChange();
    else this.commitEdit();
  }

  commitEdit() {
    if (this.#hasUncommittedEdit && this.isEditable) this.#saveText(JSON.stringify(this.document));
  }

  replaceDocument(document) {
    this.selectedIds = [];
    if (JSON.stringify(document) === JSON.stringify(this.document)) {
      // `editDocument` would detect no change, and leave `locations` pointing into the replaced document.
      this.notifyChange();
    } else if (this.document || this.isWired) {
      this.editDocument(() => {
        this.document = document;
      });
    } else {
      // Text that could not be parsed may still contain the user's work, so undo restores it.
      this.setState({ document, undoStack: [{ unparsedText: this.text }], redoStack: [] });
      this.#saveText(JSON.stringify(document));
    }
  }

  undo() {
    this.#restoreSnapshot(this.undoStack, this.redoStack);
  }

  redo() {
    this.#restoreSnapshot(this.redoStack, this.undoStack);
  }

  /** Disconnect the `layout` input, and store its document in the node. Undo restores the node's previous text. */
  async copyWiredLayout() {
    const wiredDocument = this.document;
    this.nodeAdapter.disconnectInput("layout");
    this.isWired = false;
    await this.#openText(this.nodeAdapter.getInputs().layout);
    this.replaceDocument(wiredDocument);
    this.nodeAdapter.recordChange();
  }

  generateId() {
    do this.#idCounter++;
    while (this.locations.has(`i${this.#idCounter}`));
    return `i${this.#idCounter}`;
  }

  /** Return the current box of entry `id`, or null. The document is newer than the view while a request is pending. */
  getBox(id) {
    const location = this.locations.get(id);
    if (!location) return null;
    if (location.parent) return this.#viewBoxes.has(id) ? this.transformViewBox(this.#viewBoxes.get(id), id) : null;
    const formatBox = location.entry.formats?.[this.formatKey];
    return (
      (this.isAlternateFormat ? formatBox : (location.entry.bbox ?? formatBox)) ?? this.view?.outermost[id] ?? null
    );
  }

  /** In an alternate format, the box applies to that format only. */
  setBox(entry, box) {
    if (this.isAlternateFormat) entry.formats = { ...entry.formats, [this.formatKey]: roundBox(box) };
    else entry.bbox = roundBox(box);
  }

  /** Apply to `box`, which is from the view, the movement of the root of entry `id` since the view was computed. */
  transformViewBox(box, id) {
    const rootId = this.locations.get(id).root.id;
    const rootViewBox = this.view.outermost[rootId];
    const isSameSize = this.view.size.join() === this.size.join();
    return rootViewBox && isSameSize ? transformBox(box, rootViewBox, this.getBox(rootId)) : box;
  }

  /** Request a new view. At most one request is pending, and the last edit always gets a request. */
  async refreshView() {
    this.#isViewStale = true;
    if (this.#isFetchingView) return;
    this.#isFetchingView = true;
    this.notifyChange();
    while (this.#isViewStale && this.document) {
      this.#isViewStale = false;
      try {
        const query = { ...this.format, ...this.preview.query, saved_without_finish: this.#isSavedWithoutFinish };
        const view = await postLayoutRequest("view", JSON.stringify(this.document), query);
        if (!this.document) break;
        this.preview.row = view.row ?? this.preview.row;
        this.#viewBoxes = new Map([...view.items, ...view.blocks].map(({ id, box }) => [id, box]));
        this.setState({ view, error: null });
      } catch (error) {
        this.setState({ error: error.message });
        if (error instanceof OfflineError) this.#scheduleRetry(() => this.refreshView());
      }
    }
    this.#isFetchingView = false;
    this.notifyChange();
  }

  /** Have the server parse `text`. The node's text is unchanged until the first edit. */
  async #openText(text) {
    this.#text = text;
    this.#pendingOpenCount++;
    this.setState({
      document: null,
      selectedIds: [],
      selectedRowIndex: null,
      undoStack: [],
      redoStack: [],
      notice: null,
    });
    const { format } = this;
    const result =
      text === null ? {} : await postLayoutRequest("open_input", String(text), format).catch((error) => ({ error }));
    this.#pendingOpenCount--;
    const isSuperseded =
      text !== this.#text || format.width !== this.format.width || format.height !== this.format.height;
    if (isSuperseded) return this.notifyChange();
    this.document = result.document ?? null;
    this.error = result.error?.message ?? null;
    this.#indexEntries();
    if (result.error instanceof OfflineError) {
      this.#scheduleRetry(() => {
        this.#text = undefined; // the next `syncWithNode` opens the text again
      });
    }
    const repairs = [...this.nodeAdapter.getWiredLayoutRepairs(), ...(result.repairs ?? [])];
    if (repairs.length) this.showNotice(repairs.join(" "));
    if (this.document) this.refreshView();
    else this.setState({ view: null });
  }

  #scheduleRetry(callback) {
    setTimeout(() => this.nodeAdapter.node.graph && callback(), RETRY_DELAY_MS);
  }

  #restoreSnapshot(sourceStack, targetStack) {
    if (!this.isEditable || !sourceStack.length) return;
    targetStack.push(JSON.stringify(this.document));
    const snapshot = sourceStack.pop();
    if (typeof snapshot !== "string") {
      this.nodeAdapter.setValue("layout", snapshot.unparsedText);
      return this.syncWithNode();
    }
    Object.assign(this, { document: JSON.parse(snapshot), notice: null });
    this.#mergeKey = null;
    this.#saveText(snapshot);
  }

  #saveText(text) {
    this.#text = text;
    this.nodeAdapter.setValue("layout", text);
    this.#indexEntries();
    clearTimeout(this.#recordTimer);
    this.#recordTimer = setTimeout(() => this.nodeAdapter.recordChange(), RECORD_DELAY_MS);
    this.#hasUncommittedEdit = false;
    this.notifyChange();
    this.refreshView();
  }

  #indexEntries() {
    this.locations = new Map();
    const visitEntries = (siblings, parent, root, depth) => {
      for (const entry of siblings) {
        this.locations.set(entry.id, { entry, siblings, parent, root: root ?? entry, depth });
        if (entry.items) visitEntries(entry.items, entry, root ?? entry, depth + 1);
      }
    };
    if (this.document) {
      this.document.items ??= [];
      visitEntries(this.document.items, null, null, 0);
    }
    this.selectedIds = this.selectedIds.filter((id) => this.locations.has(id));
    if (!this.selectedEntries[0]?.rows?.[this.selectedRowIndex]) this.selectedRowIndex = null;
  }
}
