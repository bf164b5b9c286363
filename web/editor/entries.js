// An entry is an item or a block of a layout. This module has their kinds, names, default content and default boxes.
import { clamp, getLength, getPageMargin, translateBox } from "./geometry.js";
import { getValueLabel, t } from "./i18n.js";

const MAX_NAME_LENGTH = 80;

export const getKind = (entry) => entry.block ?? entry.label;
export const isGroup = (entry) => Boolean(entry.block) && entry.block !== "table";
export const canContainText = (entry) => Boolean(entry.block) || entry.label === "text";

/** Return the key of the property that holds the content of `item`. */
export const getContentKey = (item) =>
  item.label === "text" ? "text" : ({ image: "file", qr: "data" }[item.exact] ?? "caption");

export const getDisplayName = (entry) => getFullName(entry).slice(0, MAX_NAME_LENGTH);

function getFullName(entry) {
  if (entry.exact === "image") return entry.file || t("Image file");
  if (entry.exact === "qr") return `${t("QR code")} ${entry.data ?? ""}`;
  if (!entry.block) return entry.text || entry.caption || t("{kind} (empty)", { kind: getValueLabel(entry.label) });
  const firstText = entry.rows?.[0]?.[0] ?? entry.items?.find((item) => item.text)?.text;
  return getValueLabel(entry.block) + (firstText ? `: ${firstText}` : "");
}

const createTextItem = (text, role) => ({ label: "text", text, role });
const createCard = (number) => ({
  block: "stack",
  caption: "A card.",
  items: [createTextItem(t("Heading {number}", { number }), "heading"), createTextItem(t("A line of text"), "body")],
});

/** By tool: the default size of a new entry, as a ratio of the page size, and the function that creates it. */
export const ENTRY_TEMPLATES = {
  text: { sizeRatio: [0.6, 0.08], createEntry: () => ({ label: "text", text: t("Text") }) },
  object: { sizeRatio: [0.4, 0.3], createEntry: () => ({ label: "object" }) },
  character: { sizeRatio: [0.3, 0.5], createEntry: () => ({ label: "character" }) },
  stack: {
    sizeRatio: [0.7, 0.3],
    createEntry: () => ({
      block: "stack",
      items: [createTextItem(t("Title"), "title"), createTextItem(t("A line of text"), "body")],
    }),
  },
  columns: { sizeRatio: [0.8, 0.25], createEntry: () => ({ block: "columns", items: [1, 2].map(createCard) }) },
  grid: { sizeRatio: [0.8, 0.5], createEntry: () => ({ block: "grid", items: [1, 2, 3, 4].map(createCard) }) },
  table: {
    sizeRatio: [0.8, 0.75],
    createEntry: () => ({
      block: "table",
      rows: [
        [t("First dish"), "9.50"],
        [t("Second dish"), "12"],
      ],
    }),
  },
};

/** Return the box of a new entry of `kind`, as near to `center` as the page's edges allow. */
export function getDefaultBox(store, kind, center = store.size.map((length) => length / 2)) {
  const size = store.size.map((length, axis) => length * ENTRY_TEMPLATES[kind].sizeRatio[axis]);
  const origin = size.map((length, axis) => clamp(center[axis] - length / 2, 0, store.size[axis] - length));
  return translateBox([0, 0, ...size], origin);
}

/** Return the tallest full-width box with no text or block in it, or null if it is at most 1/4 of the page's height. */
export function findFreeBox(store) {
  const [width, height] = store.size;
  const margin = getPageMargin(store.size);
  const occupiedBoxes = (store.document?.items ?? [])
    .filter((entry) => !entry.hidden && canContainText(entry))
    .map(({ id }) => store.getBox(id))
    .sort((a, b) => a[1] - b[1]);
  let top = 0;
  let tallestBox = [0, 0, 0, 0];
  for (const box of [...occupiedBoxes, [0, height, width, height]]) {
    const freeBox = [1.5 * margin, top + margin, width - 1.5 * margin, box[1] - margin];
    if (getLength(freeBox, 1) > getLength(tallestBox, 1)) tallestBox = freeBox;
    top = Math.max(top, box[3]);
  }
  return getLength(tallestBox, 1) > height / 4 ? tallestBox : null;
}
