// Pointer input on the page. A gesture can have `onDrag`, which returns its overlays, `onDragEnd` and `onClick`.
import { addEntries, clampOffset, getMovableEntries, moveEntry } from "./commands.js";
import { isMultiSelectEvent } from "./dom.js";
import { ENTRY_TEMPLATES, getDefaultBox, isGroup } from "./entries.js";
import {
  addVectors,
  clamp,
  containsPoint,
  createBoxFromCorners,
  getBoundingBox,
  getCenter,
  getLength,
  getPageMargin,
  intersects,
  subtractVectors,
  transformBox,
  translateBox,
} from "./geometry.js";

const DRAG_THRESHOLD = 3; // screen pixels
const SNAP_DISTANCE = 6; // screen pixels
const MIN_BOX_LENGTH = 8;
const PRIMARY_BUTTON = 0;

const isInInlineInput = (event) => event.target.closest(".mp-typing");

export function addGestureListeners({ stage, store }) {
  const { scroller } = stage;
  let press = null;

  const showOverlays = (overlays = []) => {
    stage.gestureOverlays = overlays;
    store.notifyChange();
  };

  scroller.addEventListener("pointerdown", (event) => {
    if (event.button !== PRIMARY_BUTTON || event.target === scroller || isInInlineInput(event) || !store.view) return;
    stage.focus();
    scroller.setPointerCapture(event.pointerId);
    press = { gesture: startGesture(stage, event), screenPoint: [event.clientX, event.clientY], isDrag: false };
  });
  // The default action would take the focus from `stage.keyTarget`.
  scroller.addEventListener("mousedown", (event) => isInInlineInput(event) || event.preventDefault());

  scroller.addEventListener("pointermove", (event) => {
    if (!press) {
      const hovered = store.view && store.tool === "select" && stage.findViewEntryAt(stage.getPagePoint(event));
      if (hovered || stage.gestureOverlays.length)
        showOverlays(hovered ? [["mp-hover", stage.getDisplayedBox(hovered)]] : []);
      return;
    }
    press.isDrag ||= Math.hypot(...subtractVectors([event.clientX, event.clientY], press.screenPoint)) > DRAG_THRESHOLD;
    if (press.isDrag) showOverlays(press.gesture.onDrag?.(stage.getPagePoint(event), event));
  });

  for (const type of ["pointerup", "pointercancel"]) {
    scroller.addEventListener(type, (event) => {
      if (!press) return;
      const { gesture, isDrag } = press;
      press = null;
      showOverlays();
      if (type === "pointerup") (isDrag ? gesture.onDragEnd : gesture.onClick)?.(event);
      store.commitEdit();
    });
  }
  scroller.addEventListener("pointerleave", () => press || showOverlays());

  scroller.addEventListener("dblclick", (event) => {
    const viewEntry = !isInInlineInput(event) && store.view && stage.findViewEntryAt(stage.getPagePoint(event));
    if (viewEntry) stage.startInlineEdit(viewEntry.id, viewEntry.cell);
  });
}

function startGesture(stage, event) {
  const { store } = stage;
  const startPoint = stage.getPagePoint(event);
  if (store.tool !== "select") return startDraw(stage, startPoint, event);
  if (event.target.dataset.handle) return startResize(stage, startPoint, event.target.dataset.handle);

  const { id: hitId, cell } = stage.findViewEntryAt(startPoint) ?? {};
  const isMultiSelect = isMultiSelectEvent(event);
  const isOnTag = event.target.matches(".mp-tag");
  if (!hitId && !isOnTag) return startMarquee(stage, startPoint, isMultiSelect ? store.selectedIds : []);
  const previousIds = store.selectedIds;
  // Dragging a descendant of a selected entry moves that entry. Only a click selects the descendant.
  const pressedSelectionId = isOnTag ? previousIds[0] : previousIds.find((id) => store.isWithin(hitId, id));
  if (!pressedSelectionId) store.setSelection(isMultiSelect ? [...previousIds, hitId] : [hitId]);
  const onClick = () => {
    if (!pressedSelectionId || isOnTag) return;
    if (isMultiSelect) store.setSelection(previousIds.filter((id) => id !== pressedSelectionId));
    else store.setSelection([hitId], pressedSelectionId === hitId ? cell?.[0] : null);
  };
  if (!store.isEditable) return { onClick };
  const { entry, parent } = store.locations.get(pressedSelectionId ?? hitId);
  return { onClick, ...(parent ? startReorder(stage, startPoint, entry) : startMove(stage, startPoint)) };
}

function setInterimBoxes(store, entries, boxes, mergeKey) {
  const setBoxes = () => {
    for (const [index, entry] of entries.entries()) store.setBox(entry, boxes[index]);
  };
  store.editDocument(setBoxes, { mergeKey, isInterim: true });
}

function startMove(stage, startPoint) {
  const { store } = stage;
  const entries = getMovableEntries(store);
  if (!entries.length) return {};
  const boxes = entries.map(({ id }) => store.getBox(id));
  const boundingBox = getBoundingBox(boxes);
  const snapper = new Snapper(stage, entries);
  const mergeKey = Symbol("move");
  return {
    onDrag(point, event) {
      const dragOffset = subtractVectors(point, startPoint);
      const lockedAxis = event.shiftKey ? Number(Math.abs(dragOffset[0]) > Math.abs(dragOffset[1])) : null;
      const draggedBox = translateBox(boundingBox, dragOffset);
      const positions = [0, 1].map((axis) => (axis === lockedAxis ? [] : getSnapLines(draggedBox, axis)));
      const { correction, guides } = snapper.computeSnap(positions, event);
      const snappedOffset = addVectors(dragOffset, correction).map((value, axis) =>
        axis === lockedAxis ? 0 : Math.round(value),
      );
      const offset = clampOffset(store, boundingBox, snappedOffset);
      const movedBoxes = boxes.map((box) => translateBox(box, offset));
      setInterimBoxes(store, entries, movedBoxes, mergeKey);
      return guides;
    },
  };
}

function startResize(stage, startPoint, handle) {
  const { store } = stage;
  const entries = getMovableEntries(store);
  const boxes = entries.map(({ id }) => store.getBox(id));
  const boundingBox = getBoundingBox(boxes);
  // For each axis, the index in a box of the dragged edge, or undefined.
  const edges = [0, 1].map((axis) => [axis, axis + 2].find((edge) => handle.includes("wnes"[edge])));
  const snapper = new Snapper(stage, entries);
  const mergeKey = Symbol("resize");
  return {
    onDrag(point, event) {
      const positions = edges.map((edge, axis) =>
        edge === undefined ? [] : [boundingBox[edge] + point[axis] - startPoint[axis]],
      );
      const { correction, guides } = snapper.computeSnap(positions, event);
      let size = edges.map((edge, axis) => {
        if (edge === undefined) return getLength(boundingBox, axis);
        const distanceFromOppositeEdge = positions[axis][0] + correction[axis] - boundingBox[(edge + 2) % 4];
        return Math.max(distanceFromOppositeEdge * (edge < 2 ? -1 : 1), MIN_BOX_LENGTH);
      });
      if (event.shiftKey) {
        const scales = size.map((length, axis) =>
          edges[axis] === undefined ? 0 : length / getLength(boundingBox, axis),
        );
        size = size.map((_, axis) => getLength(boundingBox, axis) * Math.max(...scales));
      }
      const origin = size.map((length, axis) =>
        edges[axis] === axis ? boundingBox[axis + 2] - length : boundingBox[axis],
      );
      const targetBox = translateBox([0, 0, ...size], origin);
      const resizedBoxes = boxes.map((box) => transformBox(box, boundingBox, targetBox));
      setInterimBoxes(store, entries, resizedBoxes, mergeKey);
      store.refreshView(); // text wraps and blocks reflow during the drag
      return event.shiftKey ? [] : guides;
    },
  };
}

/** Drag `entry` to another index in a block. Outside its root's box, or with Alt, it moves onto the page. */
function startReorder(stage, startPoint, entry) {
  const { store } = stage;
  const box = store.getBox(entry.id);
  const rootBox = store.getBox(store.locations.get(entry.id).root.id);
  const isDropTarget = ({ id }) => {
    const location = store.locations.get(id);
    return location.parent && !isGroup(location.entry) && !store.isWithin(id, entry.id);
  };
  let destination = null;
  return {
    onDrag(point, event) {
      const offset = subtractVectors(point, startPoint);
      const hovered = !event.altKey && store.locations.get(stage.findViewEntryAt(point, isDropTarget)?.id);
      if (hovered) {
        destination = getInsertionPoint(store, entry, hovered, point);
      } else if (event.altKey || !containsPoint(rootBox, point)) {
        destination = { box: translateBox(box, clampOffset(store, box, offset)) };
      } else if (!destination?.block) {
        destination = null;
      }
      return [
        ["mp-ghost", translateBox(box, offset)],
        ["mp-insertion", destination?.line],
      ];
    },
    onDragEnd: () => destination && moveEntry(store, entry.id, destination),
  };
}

/** Return the `block`, `nextSibling` and indicator `line` for dropping `entry` at `point`, over `hoveredLocation`. */
function getInsertionPoint(store, entry, hoveredLocation, point) {
  // A block that is dropped on a child of another block is inserted beside that block.
  const { depth } = store.locations.get(entry.id);
  let target = hoveredLocation;
  while (isGroup(entry) && target.depth > depth) target = store.locations.get(target.parent.id);
  const targetBox = store.getBox(target.entry.id);
  const axis = getFlowAxis(store, target);
  const isAfter = point[axis] > getCenter(targetBox, axis);
  const siblings = target.siblings.filter((sibling) => sibling !== entry);
  const line = targetBox.map((edge, index) => (index % 2 === axis ? targetBox[axis + 2 * isAfter] : edge));
  return { block: target.parent, nextSibling: siblings[siblings.indexOf(target.entry) + isAfter], line };
}

/** Return the axis along which `parent` arranges its children, which can differ between formats. */
function getFlowAxis(store, { entry, siblings, parent }) {
  const index = siblings.indexOf(entry);
  const box = store.getBox(entry.id);
  const neighbor = siblings[index + 1] ?? siblings[index - 1];
  const neighborBox = neighbor && store.getBox(neighbor.id);
  if (!neighborBox || parent.block === "grid") return Number(parent.block === "stack");
  return Number(neighborBox[1] >= box[3] || neighborBox[3] <= box[1]);
}

function startDraw(stage, startPoint, startEvent) {
  const { store } = stage;
  const snapper = new Snapper(stage, []);
  const snapPoint = (point, event) => {
    const clampedPoint = point.map((value, axis) => clamp(value, 0, store.size[axis]));
    const { correction, guides } = snapper.computeSnap(
      clampedPoint.map((value) => [value]),
      event,
    );
    return { corner: addVectors(clampedPoint, correction), guides };
  };
  const firstCorner = snapPoint(startPoint, startEvent).corner;
  let box;
  const onClick = () => addEntryFromTool(stage, getDefaultBox(store, store.tool, startPoint));
  return {
    onDrag(point, event) {
      const { corner, guides } = snapPoint(point, event);
      box = createBoxFromCorners(firstCorner, corner);
      return [["mp-ghost", box], ...guides];
    },
    onDragEnd: () =>
      Math.max(getLength(box, 0), getLength(box, 1)) < MIN_BOX_LENGTH ? onClick() : addEntryFromTool(stage, box),
    onClick,
  };
}

/** Add the current tool's entry at `box`. If it is an item, start editing its content. */
export function addEntryFromTool(stage, box) {
  const { store } = stage;
  const entry = ENTRY_TEMPLATES[store.tool].createEntry();
  store.setState({ tool: "select" });
  addEntries(store, [entry], { boxes: [box] });
  if (!entry.block) stage.startInlineEdit(entry.id);
}

function startMarquee({ store }, startPoint, initialIds) {
  store.setSelection(initialIds);
  return {
    onDrag(point) {
      const marqueeBox = createBoxFromCorners(startPoint, point);
      const entries = (store.document?.items ?? []).filter(
        ({ id, locked, hidden }) => !locked && !hidden && intersects(marqueeBox, store.getBox(id)),
      );
      store.setSelection([...initialIds, ...entries.map(({ id }) => id)]);
      return [["mp-ghost", marqueeBox]];
    },
  };
}

const getSnapLines = (box, axis) => [box[axis], getCenter(box, axis), box[axis + 2]];

/** Snaps to the edges and centers of the page, its margins, and the visible entries outside `movingEntries`. */
class Snapper {
  constructor({ store, pixelRatio }, movingEntries) {
    const margin = getPageMargin(store.size);
    const fixedEntries = store.entries.filter(
      ({ id, hidden }) => !hidden && !movingEntries.some((entry) => store.isWithin(id, entry.id)),
    );
    const boxes = [
      [0, 0, ...store.size],
      [margin, margin, ...store.size.map((length) => length - margin)],
      ...fixedEntries.map(({ id }) => store.getBox(id)).filter(Boolean),
    ];
    this.linesByAxis = [0, 1].map((axis) => boxes.flatMap((box) => getSnapLines(box, axis)));
    this.maxDistance = SNAP_DISTANCE * pixelRatio;
    this.pageSize = store.size;
  }

  /** Return the `correction` to add to `positionsByAxis`, and the `guides` to show. Alt disables snapping. */
  computeSnap(positionsByAxis, event) {
    const guides = [];
    const [width, height] = this.pageSize;
    const correction = positionsByAxis.map((positions, axis) => {
      let nearest = null;
      for (const line of event.altKey ? [] : this.linesByAxis[axis]) {
        for (const position of positions) {
          const distance = line - position;
          if (Math.abs(distance) < Math.abs(nearest?.distance ?? this.maxDistance)) nearest = { line, distance };
        }
      }
      if (!nearest) return 0;
      guides.push([
        "mp-guide",
        axis ? [0, nearest.line, width, nearest.line] : [nearest.line, 0, nearest.line, height],
      ]);
      return nearest.distance;
    });
    return { correction, guides };
  }
}
