import assert from "node:assert/strict";
import { test } from "node:test";
import * as commands from "../../../web/editor/commands.js";
import { getBoundingBox, getLength, intersects } from "../../../web/editor/geometry.js";
import {
  arbitraryBox,
  assertConsistent,
  createStack,
  createText,
  fc,
  getBoxes,
  getIds,
  openStore,
  waitUntilIdle,
} from "./support.js";

const ENTRIES = [
  createText("a", [100, 100, 400, 200]),
  createText("b", [500, 300, 800, 340]),
  createStack("s", [0, 600, 400, 900], [createText("x"), createText("y"), createText("z")], { font: "serif" }),
];

const arbitraryAxis = fc.constantFrom(0, 1);
const arbitraryOffset = fc.tuple(fc.integer({ min: -3000, max: 3000 }), fc.integer({ min: -3000, max: 3000 }));

function openSelectedBoxes(boxes) {
  const entries = boxes.map((box, index) => createText(`t${index}`, box));
  return openStore(entries, getIds(entries));
}

test("removeSelection keeps locked entries, and explains when it removes nothing", async () => {
  const store = await openStore(ENTRIES, ["a"]);
  commands.toggleFlag(store, "locked");
  store.setSelection(["a", "b", "y"]);
  commands.removeSelection(store);
  assert.deepEqual(getIds(store.entries), ["a", "s", "x", "z"]);
  commands.removeSelection(store);
  assert.match(store.notice.text, /locked/);
});

test("duplicateSelection copies a block once, with new ids and an offset", async () => {
  const store = await openStore(ENTRIES, ["s", "x"]);
  commands.duplicateSelection(store);
  assert.deepEqual(getBoxes(store).slice(2), [
    [0, 600, 400, 900],
    [24, 624, 424, 924],
  ]);
  assert.deepEqual(
    store.selectedEntries[0].items.map(({ text }) => text),
    ["x", "y", "z"],
  );
  assertConsistent(store);
});

test("reorderSelection keeps the relative order of the selection", async () => {
  const store = await openStore(ENTRIES, ["b", "a"]);
  commands.reorderSelection(store, Infinity);
  assert.deepEqual(getIds(store.document.items), ["s", "a", "b"]);
  commands.reorderSelection(store, -1);
  assert.deepEqual(getIds(store.document.items), ["a", "b", "s"]);
});

test("nudgeSelection reorders the child of a block", async () => {
  const store = await openStore(ENTRIES, ["x"]);
  commands.nudgeSelection(store, [0, 10]);
  assert.deepEqual(getIds(store.document.items[2].items), ["y", "x", "z"]);
});

test("addTextItem adds to the selected block, or to the page", async () => {
  const store = await openStore(ENTRIES, ["y"]);
  commands.addTextItem(store, "child");
  store.setSelection([]);
  commands.addTextItem(store, "centered");
  assert.equal(store.document.items[2].items[3].text, "child");
  assert.deepEqual(getBoxes(store)[3], [200, 460, 800, 540]);
});

test("a single box is aligned with the page", async () => {
  const store = await openStore(ENTRIES, ["a"]);
  commands.alignSelection(store, 0, 0.5);
  assert.deepEqual(getBoxes(store)[0], [350, 100, 650, 200]);
});

test("groupSelection sorts in reading order, and gives larger text a larger role", async () => {
  const store = await openStore(ENTRIES.toReversed(), ["a", "b"]);
  commands.groupSelection(store, "stack");
  const [block] = store.selectedEntries;
  assert.deepEqual(block.bbox, [100, 100, 800, 340]);
  assert.deepEqual(
    block.items.map(({ id, role }) => [id, role]),
    [
      ["a", "title"],
      ["b", undefined],
    ],
  );
});

test("ungroupSelection keeps the children's boxes and inherited style, and the block's fill", async () => {
  const store = await openStore([{ ...ENTRIES[2], fill: "red" }], ["s"]);
  commands.ungroupSelection(store);
  const [panel, ...children] = store.document.items;
  assert.deepEqual([panel.label, panel.color, panel.bbox], ["object", "red", [0, 600, 400, 900]]);
  assert.deepEqual(
    children.map(({ bbox, font }) => [bbox[1], font]),
    [
      [600, "serif"],
      [700, "serif"],
      [800, "serif"],
    ],
  );
});

test("moveEntry moves an entry into and out of a block", async () => {
  const store = await openStore(ENTRIES);
  commands.moveEntry(store, "z", {});
  const [block, nextSibling] = ["s", "y"].map((id) => store.locations.get(id).entry);
  commands.moveEntry(store, "a", { block, nextSibling });
  assert.deepEqual(getIds(store.entries), ["b", "s", "x", "a", "y", "z"]);
  assert.deepEqual(getBoxes(store)[2], [0, 800, 400, 900]);
  assertConsistent(store);
});

test("property: a nudged box keeps its size, and cannot leave the page", () =>
  fc.assert(
    fc.asyncProperty(arbitraryBox, arbitraryOffset, async (box, offset) => {
      const store = await openSelectedBoxes([box]);
      commands.nudgeSelection(store, offset);
      const [movedBox] = getBoxes(store);
      for (const axis of [0, 1]) assert.equal(getLength(movedBox, axis), getLength(box, axis));
      assert.ok(intersects(movedBox, [0, 0, 1000, 1000]));
    }),
  ));

test("property: aligned boxes share an edge of their bounding box, and keep their sizes", () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(arbitraryBox, { minLength: 2 }),
      arbitraryAxis,
      fc.constantFrom(0, 1),
      async (boxes, axis, ratio) => {
        const store = await openSelectedBoxes(boxes);
        commands.alignSelection(store, axis, ratio);
        const edge = axis + 2 * ratio;
        for (const [index, box] of getBoxes(store).entries()) {
          assert.equal(box[edge], getBoundingBox(boxes)[edge]);
          assert.equal(getLength(box, axis), getLength(boxes[index], axis));
          assert.equal(box[1 - axis], boxes[index][1 - axis]);
        }
      },
    ),
  ));

test("property: distributed boxes have equal gaps, apart from rounding", () =>
  fc.assert(
    fc.asyncProperty(fc.array(arbitraryBox, { minLength: 3 }), arbitraryAxis, async (boxes, axis) => {
      const store = await openSelectedBoxes(boxes);
      const getEdgeSum = (index) => boxes[index][axis] + boxes[index][axis + 2];
      const indexes = [...boxes.keys()].sort((a, b) => getEdgeSum(a) - getEdgeSum(b));
      commands.distributeSelection(store, axis);
      const sortedBoxes = indexes.map((index) => getBoxes(store)[index]);
      const gaps = sortedBoxes.slice(1).map((box, index) => box[axis] - sortedBoxes[index][axis + 2]);
      assert.ok(Math.max(...gaps) - Math.min(...gaps) <= 2, `gaps ${gaps}`);
    }),
  ));

/** Each command, with whether it can change the set of texts in the document. */
const COMMANDS = {
  remove: [commands.removeSelection, true],
  duplicate: [commands.duplicateSelection, true],
  addText: [(store) => commands.addTextItem(store, "new"), true],
  group: [(store) => commands.groupSelection(store, "stack")],
  ungroup: [commands.ungroupSelection],
  lock: [(store) => commands.toggleFlag(store, "locked")],
  forward: [(store) => commands.reorderSelection(store, 1)],
  toBack: [(store) => commands.reorderSelection(store, -Infinity)],
  nudge: [(store) => commands.nudgeSelection(store, [7, -3])],
  align: [(store) => commands.alignSelection(store, 0, 0.5)],
  distribute: [(store) => commands.distributeSelection(store, 1)],
  moveToPage: [(store) => store.selectedIds.length && commands.moveEntry(store, store.selectedIds[0], {})],
};

test("property: any sequence of commands keeps the document valid, and can be undone and redone", () => {
  const arbitraryStep = fc.tuple(fc.constantFrom(...Object.keys(COMMANDS)), fc.array(fc.nat(), { maxLength: 4 }));
  const getTexts = (store) => store.entries.flatMap(({ text }) => text ?? []).sort();
  return fc.assert(
    fc.asyncProperty(fc.array(arbitraryStep, { minLength: 5, maxLength: 20 }), async (steps) => {
      const store = await openStore(ENTRIES);
      const snapshots = [store.text];
      for (const [name, indexes] of steps) {
        const [runCommand, canChangeTexts] = COMMANDS[name];
        const [ids, texts] = [getIds(store.entries), getTexts(store)];
        store.setSelection(indexes.map((index) => ids[index % ids.length]));
        runCommand(store);
        await waitUntilIdle(store);
        assertConsistent(store);
        if (!canChangeTexts) assert.deepEqual(getTexts(store), texts);
        if (store.text !== snapshots.at(-1)) snapshots.push(store.text);
      }
      assert.equal(store.undoStack.length, snapshots.length - 1);
      for (const snapshot of snapshots.toReversed().slice(1)) {
        store.undo();
        assert.equal(store.text, snapshot);
      }
      for (const snapshot of snapshots.slice(1)) {
        store.redo();
        assert.equal(store.text, snapshot);
      }
      assertConsistent(store);
    }),
  );
});
