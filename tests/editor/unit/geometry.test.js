import assert from "node:assert/strict";
import { test } from "node:test";
import { containsPoint, getBoundingBox, intersects, roundBox, transformBox } from "../../../web/editor/geometry.js";
import { arbitraryBox, fc } from "./support.js";

test("boxes that only touch do not intersect", () => {
  assert.equal(intersects([0, 0, 10, 10], [10, 0, 20, 10]), false);
  assert.equal(intersects([0, 0, 11, 10], [10, 0, 20, 10]), true);
});

test("property: transformBox maps the source to the target, and is invertible", () =>
  fc.assert(
    fc.property(arbitraryBox, arbitraryBox, arbitraryBox, (box, source, target) => {
      assert.deepEqual(roundBox(transformBox(source, source, target)), target);
      const restoredBox = transformBox(transformBox(box, source, target), target, source);
      assert.ok(restoredBox.every((edge, index) => Math.abs(edge - box[index]) < 1e-6));
    }),
  ));

test("property: the bounding box is the smallest box that contains every box", () =>
  fc.assert(
    fc.property(fc.array(arbitraryBox, { minLength: 1 }), (boxes) => {
      const boundingBox = getBoundingBox(boxes);
      assert.ok(
        boxes.every((box) => containsPoint(boundingBox, box.slice(0, 2)) && containsPoint(boundingBox, box.slice(2))),
      );
      assert.ok(boundingBox.every((edge, index) => boxes.some((box) => box[index] === edge)));
    }),
  ));
