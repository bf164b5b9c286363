// Commands that edit entries. Each is one undo step.
import { canContainText, getDefaultBox, isGroup } from "./entries.js";
import { clamp, getBoundingBox, getCenter, getLength, translateBox } from "./geometry.js";
import { t } from "./i18n.js";

export const DUPLICATE_OFFSET = [24, 24];
const MIN_VISIBLE_LENGTH = 16; // the pixels of a moved box that stay on the page
const INHERITED_STYLE_KEYS = ["style", "role", "font", "color", "align", "size"];

/** Return the locations of the selected entries that have no selected ancestor, in document order. */
export function getSelectionRoots(store) {
  const selectedIds = new Set(store.selectedIds);
  const hasSelectedAncestor = ({ parent }) =>
    parent && (selectedIds.has(parent.id) || hasSelectedAncestor(store.locations.get(parent.id)));
  return [...store.locations.values()].filter(
    (location) => selectedIds.has(location.entry.id) && !hasSelectedAncestor(location),
  );
}

/** Return the selected top-level entries that have a box and are not locked. */
export function getMovableEntries(store) {
  return getSelectionRoots(store)
    .filter(({ entry, parent }) => !parent && !entry.locked && store.getBox(entry.id))
    .map(({ entry }) => entry);
}

/** Limit `offset` so that `box` keeps MIN_VISIBLE_LENGTH pixels on the page, or moves no further off it. */
export function clampOffset(store, box, offset) {
  return offset.map((distance, axis) =>
    clamp(
      distance,
      Math.min(MIN_VISIBLE_LENGTH - box[axis + 2], 0),
      Math.max(store.size[axis] - MIN_VISIBLE_LENGTH - box[axis], 0),
    ),
  );
}

function assignIds(store, entry) {
  entry.id = store.generateId();
  for (const child of entry.items ?? []) assignIds(store, child);
  return entry;
}

function detachEntry({ entry, siblings }) {
  siblings.splice(siblings.indexOf(entry), 1);
}

function clearBox(entry) {
  delete entry.bbox;
  delete entry.formats;
  return entry;
}

function translateEntry(store, entry, axis, distance) {
  store.setBox(entry, translateBox(store.getBox(entry.id), [0, 0].with(axis, Math.round(distance))));
}

/** Append `entries` to `block`, or to the page at `boxes`, and select them. */
export function addEntries(store, entries, { boxes, block } = {}) {
  store.editDocument((document) => {
    const container = block ?? document;
    for (const [index, entry] of entries.entries()) {
      clearBox(assignIds(store, entry));
      if (!block) store.setBox(entry, boxes[index]);
      container.items ??= [];
      container.items.push(entry);
    }
  });
  store.setSelection(entries.map((entry) => entry.id));
}

/** Append `entries` to the selected block, to the parent of the selected entry, or else to the page at `boxes`. */
export function addEntriesAtSelection(store, entries, boxes) {
  if (!store.document) throw new Error(t("Open a layout or a starter first."));
  const location = store.locations.get(store.selectedIds[0]);
  const isCopyOfSelection = entries.some(({ id }) => id === location?.entry.id);
  const block = location && isGroup(location.entry) && !isCopyOfSelection ? location.entry : location?.parent;
  addEntries(store, entries, { boxes, block });
}

/** Add a text item, below the selection if it fits on the page. */
export function addTextItem(store, text) {
  const selectedBox = store.getBox(store.selectedIds[0]);
  const center = selectedBox ? [getCenter(selectedBox, 0), selectedBox[3] + store.size[1] / 16] : undefined;
  addEntriesAtSelection(store, [{ label: "text", text }], [getDefaultBox(store, "text", center)]);
}

export function removeSelection(store) {
  const locations = getSelectionRoots(store).filter(({ entry }) => !entry.locked);
  if (!locations.length && store.selectedIds.length) store.showNotice(t("This is locked. Unlock it first."));
  store.editDocument(() => locations.forEach(detachEntry));
}

export function duplicateSelection(store) {
  const duplicateIds = [];
  const locations = getSelectionRoots(store);
  store.editDocument(() => {
    for (const { entry, siblings, parent } of locations) {
      const duplicate = assignIds(store, structuredClone(entry));
      delete duplicate.locked;
      if (!parent) store.setBox(clearBox(duplicate), translateBox(store.getBox(entry.id), DUPLICATE_OFFSET));
      siblings.splice(siblings.indexOf(entry) + 1, 0, duplicate);
      duplicateIds.push(duplicate.id);
    }
  });
  store.setSelection(duplicateIds);
}

/** Set the boolean `key` on all `entries`, or delete it if all of them have it. */
export function toggleFlag(store, key, entries = store.selectedEntries) {
  const shouldSet = entries.some((entry) => !entry[key]);
  store.editDocument(() => {
    for (const entry of entries) {
      if (shouldSet) entry[key] = true;
      else delete entry[key];
    }
  });
}

/** Move each selected entry by `step` indexes among its siblings. An infinite `step` moves it to that end. */
export function reorderSelection(store, step) {
  const locations = getSelectionRoots(store);
  const selectedEntries = new Set(locations.map(({ entry }) => entry));
  const direction = Math.sign(step);
  store.editDocument(() => {
    for (const { entry, siblings } of direction > 0 ? locations.toReversed() : locations) {
      let index = siblings.indexOf(entry);
      for (let remainingSteps = Math.abs(step); remainingSteps > 0; remainingSteps--) {
        const neighbor = siblings[index + direction];
        if (!neighbor || selectedEntries.has(neighbor)) break;
        [siblings[index], siblings[index + direction]] = [neighbor, entry];
        index += direction;
      }
    }
  });
}

/** Move the selection by `offset`. Entries inside a block have no box of their own, so they are reordered. */
export function nudgeSelection(store, offset) {
  const entries = getMovableEntries(store);
  if (!entries.length) {
    const canReorder = getSelectionRoots(store).every(({ entry, parent }) => parent && !entry.locked);
    if (canReorder) reorderSelection(store, Math.sign(offset[0] + offset[1]));
    return;
  }
  const clampedOffset = clampOffset(store, getBoundingBox(entries.map(({ id }) => store.getBox(id))), offset);
  const moveEntries = () => {
    for (const entry of entries) store.setBox(entry, translateBox(store.getBox(entry.id), clampedOffset));
  };
  store.editDocument(moveEntries, { mergeKey: "nudge" });
}

/** Align the selected boxes with each other, or a single box with the page. `ratio` is 0, 0.5 or 1 along `axis`. */
export function alignSelection(store, axis, ratio) {
  const boxes = store.selectedIds.map((id) => store.getBox(id)).filter(Boolean);
  const targetBox = boxes.length > 1 ? getBoundingBox(boxes) : [0, 0, ...store.size];
  const getAnchor = (box) => box[axis] + ratio * getLength(box, axis);
  store.editDocument(() => {
    for (const entry of getMovableEntries(store)) {
      translateEntry(store, entry, axis, getAnchor(targetBox) - getAnchor(store.getBox(entry.id)));
    }
  });
}

/** Make the gaps between three or more selected boxes equal along `axis`. */
export function distributeSelection(store, axis) {
  const getBox = (entry) => store.getBox(entry.id);
  const entries = getMovableEntries(store).sort((a, b) => getCenter(getBox(a), axis) - getCenter(getBox(b), axis));
  if (entries.length < 3) return;
  const boundingBox = getBoundingBox(entries.map(getBox));
  const totalGap = entries.reduce((rest, entry) => rest - getLength(getBox(entry), axis), getLength(boundingBox, axis));
  const gap = totalGap / (entries.length - 1);
  let edge = boundingBox[axis];
  store.editDocument(() => {
    for (const entry of entries) {
      translateEntry(store, entry, axis, edge - getBox(entry)[axis]);
      edge += getLength(getBox(entry), axis) + gap;
    }
  });
}

/** Move the selection into a new block of `kind`, in reading order. */
export function groupSelection(store, kind) {
  const getBox = ({ entry }) => store.getBox(entry.id);
  const locations = getSelectionRoots(store).filter(
    (location, _, roots) => getBox(location) && roots[0].siblings.includes(location.entry),
  );
  if (!locations.length) return;
  const [{ siblings, parent, entry: firstEntry }] = locations;
  const boundingBox = getBoundingBox(locations.map(getBox));
  const isSameRow = (a, b) => kind === "columns" || (getCenter(a, 1) > b[1] && getCenter(a, 1) < b[3]);
  const sortedLocations = locations.toSorted((a, b) =>
    isSameRow(getBox(a), getBox(b)) ? getBox(a)[0] - getBox(b)[0] : getBox(a)[1] - getBox(b)[1],
  );
  const block = { block: kind, id: store.generateId() };
  store.editDocument(() => {
    siblings.splice(siblings.indexOf(firstEntry), 0, block);
    locations.forEach(detachEntry);
    block.items = sortedLocations.map(({ entry }) => clearBox(entry));
    if (parent) return;
    inferRolesFromFontSize(store, block.items);
    store.setBox(block, boundingBox);
  });
  store.setSelection([block.id]);
}

/** A block sizes text by its role, so text with a larger font size than the other `entries` gets a larger role. */
function inferRolesFromFontSize(store, entries) {
  const textItems = entries.filter((entry) => entry.label === "text");
  const fontSizes = textItems.map((item) => store.view.items.find(({ id }) => id === item.id)?.font_size ?? Infinity);
  for (const [index, item] of textItems.entries()) {
    const ratio = fontSizes[index] / Math.min(...fontSizes);
    if (!item.role && !item.style && ratio >= 1.3) item.role = ratio >= 2 ? "title" : "subtitle";
  }
}

/** Copy into `entry` the style that it inherits from `parent` and its ancestors, before it leaves them. */
function copyInheritedStyle(store, entry, parent) {
  if (!canContainText(entry)) return;
  for (let block = parent; block; block = store.locations.get(block.id).parent) {
    for (const key of INHERITED_STYLE_KEYS) entry[key] ??= block[key];
  }
  if (!entry.block && !entry.style) entry.role ??= "body";
}

/** Replace each selected block with its children, which keep their current boxes. */
export function ungroupSelection(store) {
  const childIds = [];
  const locations = getSelectionRoots(store).filter(({ entry }) => isGroup(entry));
  store.editDocument(() => {
    for (const { entry: block, siblings, parent } of locations) {
      const children = [...(block.items ?? [])];
      const boxes = children.map(({ id }) => store.getBox(id) ?? store.getBox(block.id));
      for (const child of children) copyInheritedStyle(store, child, block);
      if (!parent && (block.caption || block.fill)) {
        const caption = block.caption || "A plain panel.";
        children.unshift({ id: store.generateId(), label: "object", caption, color: block.fill });
        boxes.unshift(store.getBox(block.id));
      }
      if (!parent) for (const [index, child] of children.entries()) store.setBox(clearBox(child), boxes[index]);
      siblings.splice(siblings.indexOf(block), 1, ...children);
      childIds.push(...children.map(({ id }) => id));
    }
  });
  if (childIds.length) store.setSelection(childIds);
}

/** Move entry `id` into `block`, before `nextSibling` or last. Without `block`, move it onto the page at `box`. */
export function moveEntry(store, id, { block, nextSibling, box = store.getBox(id) }) {
  const location = store.locations.get(id);
  const { entry, parent } = location;
  store.editDocument((document) => {
    detachEntry(location);
    clearBox(entry);
    if (!block) {
      copyInheritedStyle(store, entry, parent);
      store.setBox(entry, box ?? getDefaultBox(store, "text"));
    }
    const container = block ?? document;
    container.items ??= [];
    const index = container.items.indexOf(nextSibling);
    container.items.splice(index < 0 ? container.items.length : index, 0, entry);
  });
}
