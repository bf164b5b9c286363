// Renders the items of a view on a page element, and updates only those that changed.
import { createElement, positionElement } from "./dom.js";
import { getLength } from "./geometry.js";
import { getInputUrl } from "./server.js";

const LINE_HEIGHT = 1.25;
const measuringContext = document.createElement("canvas").getContext("2d");

export function applyPageStyle(page, { size: [width, height], paper: background }) {
  page.style.setProperty("--page-width", width);
  page.style.setProperty("--page-height", height);
  page.style.background = background;
}

export class ItemLayer {
  element = createElement("div.mp-layer");
  #renderedItems = [];

  /** `getBox` returns an item's current box, or null if the item was deleted after `view` was computed. */
  render(view, getBox = (item) => item.box) {
    while (this.#renderedItems.length > view.items.length) this.#renderedItems.pop().element.remove();
    for (const [index, item] of view.items.entries()) {
      this.#renderedItems[index] ??= { element: this.element.appendChild(createElement("div.mp-item")) };
      const rendered = this.#renderedItems[index];
      const box = getBox(item);
      const positionKey = `${box} ${view.size}`;
      if (rendered.item === item && rendered.positionKey === positionKey) continue;
      const contentKey = JSON.stringify(item);
      const hasNewContent = contentKey !== rendered.contentKey;
      if (hasNewContent) rendered.widthInEms = renderContent(rendered.element, item);
      if (hasNewContent || positionKey !== rendered.positionKey) positionItem(rendered, item, box, view.size);
      Object.assign(rendered, { item, contentKey, positionKey });
    }
  }
}

/** Return the CSS font `family` and `style` that approximate the description in `caption`. */
function selectFont(caption) {
  let family = "Arial, sans-serif";
  if (/mono|typewriter/i.test(caption)) family = "monospace";
  else if (/(?<!sans[- ])serif|slab|brush|宋|楷/i.test(caption)) family = "Georgia, serif";
  const slant = /italic|script/i.test(caption) ? "italic" : "normal";
  const weight = /bold|heavy|粗/i.test(caption) ? 700 : 400;
  return { family, style: `${slant} ${weight}` };
}

/** Render `item` in `element`, and return the width of its longest line in ems. */
function renderContent(element, item) {
  const { family, style } = selectFont(item.caption);
  element.className = `mp-item ${item.label === "text" ? "mp-text-item" : "mp-object-item"}`;
  element.replaceChildren(item.lines?.join("\n") ?? createElement("span", {}, item.is_panel ? "" : item.caption));
  element.style.cssText = "";
  Object.assign(element.style, { color: item.ink, background: item.fill ? `${item.fill}e0` : "" });
  if (item.exact?.exact === "image" && isFileName(item.exact.file)) loadImage(element, item.exact);
  if (!item.lines) return 0;
  Object.assign(element.style, { font: `${style} 1em/${LINE_HEIGHT} ${family}`, textAlign: item.align ?? "center" });
  measuringContext.font = `${style} 100px ${family}`;
  return Math.max(...item.lines.map((line) => measuringContext.measureText(line).width / 100));
}

/** False for a placeholder, and for a name whose extension is not typed yet. */
const isFileName = (name) => /\.\w{3,4}\s*$/.test(name ?? "") && !name.includes("{{");

/** Replace the caption in `element` with the image `file`, if it loads. */
function loadImage(element, { file, fit }) {
  const caption = element.firstChild;
  const image = createElement("img", { src: getInputUrl(file), alt: file, draggable: false });
  Object.assign(image.style, { position: "absolute", inset: 0, width: "100%", height: "100%", objectFit: fit });
  image.onload = () => {
    if (caption.parentNode !== element) return;
    element.replaceChildren(image);
    element.style.background = "";
  };
}

function positionItem({ element, widthInEms }, item, box, pageSize) {
  element.hidden = !box;
  if (!box) return;
  positionElement(element, box, pageSize);
  if (!item.lines) return;
  const heightInEms = item.lines.length * LINE_HEIGHT;
  const fontSize = Math.min(item.font_size, getLength(box, 0) / widthInEms, getLength(box, 1) / heightInEms);
  element.style.fontSize = `calc(var(--pixel) * ${fontSize})`;
}
