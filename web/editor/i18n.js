// Translates the pack's messages into ComfyUI's language. The catalogs are in locales/<language>/main.json.
import { api, app } from "../comfyui.js";

/** The label of each tool, starter and enumerated value of a layout. */
const VALUE_LABELS = {
  select: () => t("Select"),
  text: () => t("Text"),
  object: () => t("Object"),
  character: () => t("Character"),
  stack: () => t("Stack"),
  columns: () => t("Columns"),
  grid: () => t("Grid"),
  table: () => t("Table"),

  title: () => t("Title"),
  subtitle: () => t("Subtitle"),
  heading: () => t("Heading"),
  body: () => t("Body"),
  small: () => t("Small"),

  left: () => t("Left"),
  center: () => t("Center"),
  right: () => t("Right"),
  top: () => t("Top"),
  middle: () => t("Middle"),
  bottom: () => t("Bottom"),
  spread: () => t("Spread"),
  stretch: () => t("Stretch"),

  single: () => t("Single"),
  multi_panel: () => t("Multi panel"),
  collage: () => t("Collage"),

  poster: () => t("Poster"),
  menu: () => t("Menu"),
  infographic: () => t("Infographic"),
  card: () => t("Card"),
  slide: () => t("Slide"),
  comic: () => t("Comic"),
  cover: () => t("Cover"),
  banner: () => t("Banner"),
  blank: () => t("Blank page"),
};

let translations = {};

app.registerExtension({
  name: "moss_press.i18n",
  async init() {
    translations = await api.getCustomNodesI18n();
  },
});

// ComfyUI rebuilds every node when its language changes, so the setting needs no listener.
const getCatalog = () => translations[app.extensionManager.setting.get("Comfy.Locale")]?.mossPress;

const interpolate = (text, values) => text.replace(/(?<!\{)\{(\w+)\}(?!\})/g, (match, name) => values[name] ?? match);

/**
 * Translate `english`, and replace each `{name}` with `values.name`. `english` must be a string literal, so that the
 * tests can extract it. Call this when a node is built, because the language is unknown while modules load.
 */
export function t(english, values = {}) {
  return interpolate(getCatalog()?.words[english] ?? english, values);
}

export const getValueLabel = (value) => VALUE_LABELS[value]();

/** The server writes `message` in English. Other languages have one template for each `code`. */
export function translateFinding({ code, message }, values) {
  const template = getCatalog()?.findings[code];
  return template ? interpolate(template, values) : message;
}
