import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { api } from "./mock_comfyui.js";
import {
  assertConsistent,
  createStack,
  createText,
  getIds,
  openStore,
  serializeLayout,
  syncStore,
  waitUntilIdle,
} from "./support.js";

const ENTRIES = [
  createText("a", [0, 0, 100, 50]),
  createStack("s", [0, 200, 400, 400], [createText("b"), createText("c")]),
];

const setText = (store, text, options) => store.editDocument(({ items }) => Object.assign(items[0], { text }), options);
const getSavedText = (store) => JSON.parse(store.nodeAdapter.values.layout).items[0].text;

beforeEach(() => Object.assign(api, { isOffline: false, requests: [] }));

test("the node's text is unchanged until the first edit", async () => {
  const text = JSON.stringify(JSON.parse(serializeLayout(ENTRIES)), null, 2);
  const store = await openStore(text);
  setText(store, "a");
  assert.equal(store.nodeAdapter.values.layout, text);
  assert.deepEqual(store.undoStack, []);
  setText(store, "new");
  assert.equal(getSavedText(store), "new");
  assertConsistent(store);
});

test("edits with one merge key are one undo step, until the selection changes", async () => {
  const store = await openStore(ENTRIES);
  for (const text of ["x", "xy"]) setText(store, text, { mergeKey: "typing" });
  store.setSelection(["a"]);
  setText(store, "xyz", { mergeKey: "typing" });
  store.undo();
  assert.equal(getSavedText(store), "xy");
  store.undo();
  assert.equal(getSavedText(store), "a");
});

test("an edit clears the redo stack, and the undo stack keeps the last 200 steps", async () => {
  const store = await openStore(ENTRIES);
  for (let number = 1; number <= 205; number++) setText(store, `${number}`);
  for (let count = 0; count < 300; count++) store.undo();
  assert.equal(getSavedText(store), "5");
  setText(store, "branch");
  store.redo();
  assert.equal(getSavedText(store), "branch");
});

test("an interim edit reaches the node only when it is committed", async () => {
  const store = await openStore(ENTRIES);
  setText(store, "dragging", { isInterim: true });
  assert.equal(getSavedText(store), "a");
  store.commitEdit();
  assert.equal(getSavedText(store), "dragging");
});

test("a burst of edits makes two view requests and records one change", async (context) => {
  const store = await openStore(ENTRIES);
  context.mock.timers.enable({ apis: ["setTimeout"] });
  api.requests = [];
  for (const text of "12345") setText(store, text);
  await waitUntilIdle(store);
  assert.deepEqual(
    api.requests.map(({ body }) => JSON.parse(body).items[0].text),
    ["1", "5"],
  );
  context.mock.timers.runAll();
  assert.equal(store.nodeAdapter.recordCount, 1);
});

test("a child follows its root's box before the new view arrives", async () => {
  const store = await openStore(ENTRIES);
  assert.deepEqual(store.getBox("c"), [0, 300, 400, 400]);
  store.editDocument(({ items }) => store.setBox(items[1], [100, 200, 300, 600]));
  assert.deepEqual(store.getBox("c"), [100, 400, 300, 600]);
});

test("a box that is set in an alternate format leaves bbox unchanged", async () => {
  const store = await openStore(ENTRIES);
  store.setFormat(1920, 1080);
  store.editDocument(({ items }) => store.setBox(items[0], [9.6, 20, 30, 20]));
  assert.deepEqual(store.getBox("a"), [10, 20, 30, 21]);
  store.setFormat(0, 0);
  assert.deepEqual(store.getBox("a"), [0, 0, 100, 50]);
});

test("text that cannot be parsed is kept, and undo restores it after a replacement", async () => {
  const store = await openStore("my notes");
  assert.deepEqual([store.document, store.error, store.isEditable], [null, "This is not JSON.", false]);
  store.replaceDocument(JSON.parse(serializeLayout(ENTRIES)));
  assertConsistent(store);
  store.undo();
  assert.equal(store.nodeAdapter.values.layout, "my notes");
});

test("replacing a document with an equal one keeps later edits", async () => {
  const store = await openStore(ENTRIES);
  store.replaceDocument(structuredClone(store.document));
  store.editDocument(() => Object.assign(store.locations.get("a").entry, { text: "later" }));
  assert.equal(getSavedText(store), "later");
});

test("a wired layout is read-only until it is copied, and undo restores the node's own", async () => {
  const store = await openStore(ENTRIES);
  store.nodeAdapter.wiredLayout = serializeLayout([createText("wired", [0, 0, 10, 10])]);
  await syncStore(store);
  setText(store, "ignored");
  assert.deepEqual([store.document.items[0].text, getSavedText(store)], ["wired", "a"]);
  await store.copyWiredLayout();
  assert.equal(getSavedText(store), "wired");
  store.undo();
  assert.equal(getSavedText(store), "a");
});

test("the response for a text that has since been replaced is ignored", async (context) => {
  const store = await openStore(ENTRIES);
  const { promise: release, resolve } = Promise.withResolvers();
  const fetchApi = api.fetchApi.bind(api);
  context.mock.method(api, "fetchApi", async (url, options) => {
    if (options.body.includes("slow")) await release;
    else if (url.includes("/view")) resolve();
    return fetchApi(url, options);
  });
  for (const id of ["slow", "fast"]) {
    store.nodeAdapter.values.layout = serializeLayout([createText(id, [0, 0, 10, 10])]);
    store.syncWithNode();
  }
  await waitUntilIdle(store);
  assert.deepEqual(getIds(store.entries), ["fast"]);
});

test("edits are saved while the server is offline, and the view request is retried", async (context) => {
  const store = await openStore(ENTRIES);
  context.mock.timers.enable({ apis: ["setTimeout"] });
  api.isOffline = true;
  setText(store, "offline");
  await waitUntilIdle(store);
  assert.match(store.error, /not answering/);
  assert.equal(getSavedText(store), "offline");
  api.isOffline = false;
  context.mock.timers.runAll();
  await waitUntilIdle(store);
  assert.equal(store.error, null);
});

test("generateId skips the ids of the document", async () => {
  const store = await openStore([createText("i1", [0, 0, 9, 9]), createText("i3", [0, 0, 9, 9])]);
  assert.deepEqual([store.generateId(), store.generateId()], ["i2", "i4"]);
});

test("runAction shows an error as a notice", async () => {
  const store = await openStore(ENTRIES);
  assert.equal(await store.runAction(() => Promise.reject(new Error("No rows."))), false);
  assert.deepEqual(store.notice, { text: "No rows.", actions: [], isError: true });
});
