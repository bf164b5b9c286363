// A box is [left, top, right, bottom] in page pixels. A point, size or offset is [x, y]. Axis 0 is x and axis 1 is y.

export const addVectors = (a, b) => a.map((value, axis) => value + b[axis]);
export const subtractVectors = (a, b) => a.map((value, axis) => value - b[axis]);
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export const getLength = (box, axis) => box[axis + 2] - box[axis];
export const getCenter = (box, axis) => (box[axis] + box[axis + 2]) / 2;
export const getPageMargin = (pageSize) => Math.round(Math.min(...pageSize) / 16);
export const translateBox = (box, offset) => box.map((edge, index) => edge + offset[index % 2]);
export const expandBox = (box, distance) => box.map((edge, index) => edge + (index < 2 ? -distance : distance));
export const containsPoint = (box, point) => point.every((value, axis) => box[axis] <= value && value <= box[axis + 2]);
export const intersects = (a, b) => [0, 1].every((axis) => a[axis] < b[axis + 2] && b[axis] < a[axis + 2]);

export function getBoundingBox(boxes) {
  return [0, 1, 2, 3].map((edge) => (edge < 2 ? Math.min : Math.max)(...boxes.map((box) => box[edge])));
}

export const createBoxFromCorners = (...corners) => getBoundingBox(corners.map((corner) => [...corner, ...corner]));

/** Apply to `box` the translation and scaling that map `sourceBox` to `targetBox`. */
export function transformBox(box, sourceBox, targetBox) {
  return box.map((edge, index) => {
    const axis = index % 2;
    return targetBox[axis] + ((edge - sourceBox[axis]) * getLength(targetBox, axis)) / getLength(sourceBox, axis);
  });
}

/** Round `box` to integers, with a width and height of at least 1. */
export function roundBox(box) {
  const [left, top, right, bottom] = box.map(Math.round);
  return [left, top, Math.max(right, left + 1), Math.max(bottom, top + 1)];
}
