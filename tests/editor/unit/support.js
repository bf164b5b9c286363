// Factories, generators and assertions that the unit tests share.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import { Store } from "../../../web/editor/store.js";

// `require` reads NODE_PATH, so the package can be installed outside the checkout. `import` does not.
export const fc = createRequire(import.meta.url)("fast-check");
fc.configureGlobal({ seed: 1, numRuns: 100 });

export const arbitraryBox = fc
  .tuple(fc.nat(800), fc.nat(800), fc.integer({ min: 1, max: 200 }), fc.integer({ min: 1, max: 200 }))
  .map(([left, top, width, height]) => [left, top, left + width, top + height]);

export const createText = (id, bbox, properties) => ({ id, label: "text", text: id, bbox, ...properties });
export const createStack = (id, bbox, items, properties) => ({ id, block: "stack", bbox, items, ...properties });
export const serializeLayout = (items) => JSON.stringify({ version: 1, width: 1000, height: 1000, items });
export const getIds = (entries) => entries.map(({ id }) => id);
export const getBoxes = (store) => store.document.items.map(({ bbox }) => bbox);

class MockNodeAdapter {
  node = { graph: {} };
  wiredLayout = null;
  recordCount = 0;

  constructor(layout) {
    this.values = { layout, width: 0, height: 0 };
  }

  getInputs = () => ({
    ...this.values,
    isWired: this.wiredLayout !== null,
    layout: this.wiredLayout ?? this.values.layout,
  });
  getLastImageUrl = () => null;
  isSavedWithoutFinish = () => false;
  getBatchSource = () => null;
  getWiredLayoutRepairs = () => [];

  setValue(name, value) {
    this.values[name] = value;
  }

  disconnectInput() {
    this.wiredLayout = null;
  }

  recordChange() {
    this.recordCount++;
  }
}

export async function waitUntilIdle(store) {
  while (store.isBusy) await setImmediate();
}

export async function syncStore(store) {
  store.syncWithNode();
  await waitUntilIdle(store);
}

/** `layout` is the text in the node, or the entries of a 1000 x 1000 document. */
export async function openStore(layout, selectedIds = []) {
  const store = new Store(new MockNodeAdapter(Array.isArray(layout) ? serializeLayout(layout) : layout), () => {});
  await syncStore(store);
  store.setSelection(selectedIds);
  return store;
}

/** Assert that ids are unique, that only top-level entries have a box, and that the node has the current document. */
export function assertConsistent(store) {
  const flattenEntries = (entries = []) => entries.flatMap((entry) => [entry, ...flattenEntries(entry.items)]);
  assert.deepEqual(getIds(flattenEntries(store.document.items)), [...store.locations.keys()]);
  for (const { entry, parent, siblings } of store.locations.values()) {
    assert.equal(siblings, (parent ?? store.document).items);
    assert.equal(entry.bbox === undefined, parent !== null);
    if (parent) continue;
    const [left, top, right, bottom] = entry.bbox;
    assert.ok(entry.bbox.every(Number.isInteger) && left < right && top < bottom, `bbox ${entry.bbox}`);
  }
  assert.ok(store.selectedIds.every((id) => store.locations.has(id)));
  assert.equal(store.nodeAdapter.values.layout, JSON.stringify(store.document));
}
