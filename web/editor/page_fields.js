// The inspector's fields for the whole document: its summary, size, palette and text styles.
import { createButton, createElement, createIconButton } from "./dom.js";
import { bindProperty, createSection, createSizeInputs } from "./form.js";
import { t } from "./i18n.js";
import { postLayoutRequest } from "./server.js";

/** For each collection of named values in a document, the keys whose value can be one of its names. */
const REFERENCE_KEYS = { palette: ["color", "fill", "background"], styles: ["style"] };

export function createPageFields(form) {
  const { store } = form;
  const bindSummary = (name) => ({
    get: () => store.document?.summary?.[name],
    set(value) {
      store.document.summary ??= {};
      bindProperty(() => [store.document.summary], name).set(value);
    },
  });
  const background = bindProperty(() => [store.document ?? {}], "background");
  return [
    createElement("div.mp-heading", {}, createElement("strong", {}, t("Page"))),
    createElement(
      "div.mp-section",
      {},
      form.createMultilineField(t("Description"), bindSummary("caption"), t("The whole image, in a sentence or two")),
      form.createListField(t("Medium"), bindSummary("meta"), t("poster, screen print")),
      form.createColorField(t("Background"), background),
    ),
    createSection(t("Size"), createSizeForm(form)),
    createSection(t("Palette"), createPaletteFields(form)),
    createSection(t("Text styles"), createNamedStyleFields(form)),
    createSection(
      t("More about the page"),
      [
        form.createSelectField(t("Canvas"), bindSummary("canvas"), ["single", "multi_panel", "collage"], t("Not said")),
        form.createListField(t("Also colours"), bindSummary("palette"), t("colours, with commas")),
      ],
      false,
    ),
  ];
}

function createSizeForm(form) {
  const { store } = form;
  const { inputs, fields } = createSizeInputs(store.size);
  let renderedFormatKey;
  form.addUpdateListener(() => {
    if (renderedFormatKey === store.formatKey) return;
    renderedFormatKey = store.formatKey;
    [inputs[0].value, inputs[1].value] = store.size;
  });
  const onsubmit = (event) => {
    event.preventDefault();
    resizeDocument(store, ...inputs.map((input) => input.valueAsNumber));
  };
  const title = t("Rearranges the design itself. To keep it and deliver another size, choose a format in the toolbar.");
  const submitButton = createElement("button.mp-button", { title }, t("Make this the design's size"));
  return createElement("form", { onsubmit }, createElement("div.mp-pair", {}, fields), submitButton);
}

function resizeDocument(store, width, height) {
  return store.runAction(async () => {
    const { document } = await postLayoutRequest("resize", JSON.stringify(store.document), { width, height });
    store.replaceDocument(document);
    if (!store.isSizeWired) store.setFormat(0, 0);
  });
}

/** Return every object that can refer to a style or a color. */
function getReferrers({ document, entries }) {
  return [
    document,
    ...entries,
    ...entries.flatMap((entry) => entry.columns ?? []),
    ...Object.values(document.styles ?? {}),
  ];
}

/** `collection` is "palette" or "styles", here and below. */
function replaceReferences(store, collection, name, replacement) {
  for (const referrer of getReferrers(store)) {
    for (const key of REFERENCE_KEYS[collection]) if (referrer[key] === name) referrer[key] = replacement;
  }
}

function addNamedValue(store, collection, suggestedNames, value) {
  store.editDocument((document) => {
    document[collection] ??= {};
    const values = document[collection];
    let name = suggestedNames.find((suggestedName) => !(suggestedName in values));
    for (let number = 2; !name || name in values; number++) name = `${suggestedNames.at(-1)} ${number}`;
    values[name] = value;
  });
}

function renameNamedValue(store, collection, name, newName) {
  store.editDocument((document) => {
    const pairs = Object.entries(document[collection]).map(([key, value]) => [key === name ? newName : key, value]);
    document[collection] = Object.fromEntries(pairs);
    replaceReferences(store, collection, name, newName);
    if (collection !== "styles") return;
    // An entry that got this style through its role now refers to it by name.
    for (const entry of store.entries) if (entry.role === name) entry.style ??= newName;
  });
}

function deleteNamedValue(store, collection, name, replacement) {
  store.editDocument((document) => {
    replaceReferences(store, collection, name, replacement);
    delete document[collection][name];
  });
}

function createNameInput(store, collection, name) {
  const label = t("Name of {name}", { name });
  const input = createElement("input.mp-name", { type: "text", value: name, maxLength: 500, "aria-label": label });
  input.onchange = () => {
    const newName = input.value.trim();
    if (!newName || newName in store.document[collection]) input.value = name;
    else renameNamedValue(store, collection, name, newName);
  };
  return input;
}

function createPaletteFields(form) {
  const { store } = form;
  const rows = Object.keys(store.document.palette ?? {}).map((name) => {
    const binding = {
      get: () => store.document?.palette?.[name],
      set(color = "") {
        store.document.palette[name] = color;
      },
    };
    const picker = createElement("input", { type: "color", "aria-label": t("Pick {name}", { name }) });
    const textInput = createElement("input", {
      type: "text",
      maxLength: 500,
      "aria-label": t("Colour of {name}", { name }),
    });
    const deleteColor = () => deleteNamedValue(store, "palette", name, binding.get());
    return createElement(
      "div.mp-row",
      {},
      form.bindInput(picker, binding, { format: () => store.view?.swatches[name] ?? "#808080" }),
      createNameInput(store, "palette", name),
      form.bindInput(textInput, binding),
      createIconButton("close", t("Delete the colour {name}", { name }), deleteColor),
    );
  });
  const addColor = () => addNamedValue(store, "palette", ["ink", "paper", "accent"], "black");
  return [rows, createButton(t("Add a colour"), addColor)];
}

function createNamedStyleFields(form) {
  const { store } = form;
  const sections = Object.keys(store.document.styles ?? {}).map((name) => {
    const deleteStyle = () => deleteNamedValue(store, "styles", name, undefined);
    const deleteButton = createIconButton("close", t("Delete the style {name}", { name }), deleteStyle);
    const nameRow = createElement("div.mp-row", {}, createNameInput(store, "styles", name), deleteButton);
    const fields = form.createStylePropertyFields(() => [store.document?.styles?.[name] ?? {}]);
    return createSection(`“${name}”`, [nameRow, fields], false);
  });
  const addStyle = () => addNamedValue(store, "styles", ["title", "body", "heading", "small", "subtitle", "style"], {});
  return [
    createElement("p.mp-hint", {}, t("A style named after a role applies to all text of that role.")),
    sections,
    createButton(t("Add a style"), addStyle),
  ];
}
