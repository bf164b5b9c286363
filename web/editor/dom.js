// Creates elements and icons, and classifies events. String children become text nodes, so user text is never markup.

/** SVG path data on a 16 x 16 grid. */
const ICON_PATHS = {
  select: "M4 2l9 6-4 1-2 4z",
  text: "M3 4V3h10v1M8 3v10M6 13h4",
  object: "M2 3h12v10H2zM2 11l4-4 3 3 2-2 3 3",
  character: "M8 8a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM3 14c0-5 10-5 10 0",
  stack: "M3 2.5h10v4H3zM3 9.5h10v4H3z",
  columns: "M2.5 3h4v10h-4zM9.5 3h4v10h-4z",
  grid: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
  table: "M2 4h7M12 4h2M2 8h5M12 8h2M2 12h7M12 12h2",
  undo: "M6 3L3 6l3 3M3 6h7a3.5 3.5 0 010 7H7",
  redo: "M10 3l3 3-3 3M13 6H6a3.5 3.5 0 000 7h3",
  expand: "M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4",
  close: "M4 4l8 8M12 4l-8 8",
  lock: "M4 7h8v6H4zM6 7V5a2 2 0 014 0v2",
  hide: "M2 8c3-5 9-5 12 0-3 5-9 5-12 0zM3 13L13 3",
  duplicate: "M6 6h8v8H6zM10 4V2H2v8h2",
  remove: "M3 4h10M6 4V2h4v2M4 4l1 10h6l1-10",
  up: "M4 7l4-4 4 4M8 3v10",
  down: "M4 9l4 4 4-4M8 13V3",
  previous: "M10 3L5 8l5 5",
  next: "M6 3l5 5-5 5",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  left: "M2 2v12M5 5h9M5 11h5",
  center: "M8 2v12M3 5h10M5 11h6",
  right: "M14 2v12M2 5h9M6 11h5",
  top: "M2 2h12M5 5v9M11 5v5",
  middle: "M2 8h12M5 3v10M11 5v6",
  bottom: "M2 14h12M5 2v9M11 6v5",
  distributeX: "M2 2v12M14 2v12M8 5v6",
  distributeY: "M2 2h12M2 14h12M5 8h6",
};

const flattenChildren = (children) => children.flat(Infinity).filter(Boolean);

/** Example: createElement("button.mp-tool", { onclick }, "Label"). Falsy children and nullish properties are skipped. */
export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  for (const [name, value] of Object.entries(properties)) {
    if (value == null) continue;
    if (name.includes("-") || name === "list") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...flattenChildren(children));
  return element;
}

export function createIcon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICON_PATHS[name]);
  svg.append(path);
  return svg;
}

export function createButton(label, onclick, title) {
  return createElement("button.mp-button", { type: "button", onclick, title }, label);
}

export function createIconButton(iconName, label, onclick, shortcut) {
  const title = shortcut ? `${label} (${shortcut})` : label;
  return createElement(
    "button.mp-button.mp-icon",
    { type: "button", onclick, title, "aria-label": label },
    createIcon(iconName),
  );
}

/** Return a function of `data` that replaces the children of `element` with `build(data)` when `data` has changed. */
export function createRenderer(element, build) {
  const getControls = () => [...element.querySelectorAll("button, input, select, textarea, summary")];
  let renderedJson;
  return (data) => {
    const json = JSON.stringify(data);
    if (json === renderedJson) return;
    renderedJson = json;
    // The focus moves to the new control that has the index of the focused one.
    const focusedIndex = getControls().indexOf(document.activeElement);
    const { scrollTop } = element;
    element.replaceChildren(...flattenChildren([build(data)]));
    element.scrollTop = scrollTop;
    if (focusedIndex >= 0) (getControls()[focusedIndex] ?? getKeyTarget(element)).focus({ preventScroll: true });
  };
}

/** Return the element that receives the page's key events, in the editor that contains `element`. */
export const getKeyTarget = (element) => element.closest(".mp-editor").querySelector(".mp-keys");

/** Position `element` on the page in percentages, so that it follows the page's zoom. */
export function positionElement({ style }, [left, top, right, bottom], [pageWidth, pageHeight]) {
  style.left = `${(100 * left) / pageWidth}%`;
  style.top = `${(100 * top) / pageHeight}%`;
  style.width = `${(100 * (right - left)) / pageWidth}%`;
  style.height = `${(100 * (bottom - top)) / pageHeight}%`;
}

/** Scroll `panel` until a child is visible. scrollIntoView would also scroll the graph's container. */
export function scrollToChild(panel, { offsetTop, offsetHeight }) {
  panel.scrollTop = Math.min(Math.max(panel.scrollTop, offsetTop + offsetHeight - panel.clientHeight), offsetTop);
}

export function chooseFile(accept, onSelect) {
  const input = createElement("input", { type: "file", accept, onchange: () => onSelect(input.files[0]) });
  input.click();
}

export const isMultiSelectEvent = (event) => event.shiftKey || event.ctrlKey || event.metaKey;

/** While an input method is composing, it handles Enter and Escape. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;
