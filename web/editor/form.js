// Form controls that are bound to properties of the document.
import { createElement } from "./dom.js";
import { getValueLabel, t } from "./i18n.js";

const ROLES = ["title", "subtitle", "heading", "body", "small"];
const LIST_SEPARATOR = /[,，、](?![^{]*\}\})/; // except inside a {{placeholder, with a comma}}

/**
 * Return a binding, `{ get, set }`, for property `name` of several objects. `get` returns undefined if they differ.
 * `getTargets` is called on each access, because undo replaces the objects.
 */
export function bindProperty(getTargets, name) {
  return {
    get() {
      const [firstValue, ...otherValues] = getTargets().map((target) => target[name]);
      return otherValues.every((value) => `${value}` === `${firstValue}`) ? firstValue : undefined;
    },
    set(value) {
      for (const target of getTargets()) {
        if (value === undefined) delete target[name];
        else target[name] = value;
      }
    },
  };
}

/** Controls are created once for a selection and then only updated, which preserves the caret and IME composition. */
export class Form {
  #updateListeners = [];

  constructor(store) {
    this.store = store;
  }

  addUpdateListener(listener) {
    this.#updateListeners.push(listener);
  }

  clearUpdateListeners() {
    this.#updateListeners = [];
  }

  updateControls() {
    for (const listener of this.#updateListeners) listener();
  }

  /** Write `parse()` to `binding` on each `event` of `input`, and `format(value)` to its `property` on each update. */
  bindInput(input, binding, options = {}) {
    const { format = (value) => value ?? "", parse = () => input.value || undefined } = options;
    const { event = "input", property = "value" } = options;
    const isContinuous = input.matches("textarea, [type=text], [type=number], [type=color]");
    const mergeKey = isContinuous ? Symbol("field") : null;
    input.addEventListener(event, () => {
      if (input.validity.valid) this.store.editDocument(() => binding.set(parse()), { mergeKey });
    });
    input.addEventListener("blur", () => this.store.notifyChange());
    this.addUpdateListener(() => {
      const value = format(binding.get());
      const isBeingEdited = isContinuous && input === document.activeElement;
      if (!isBeingEdited && `${input[property]}` !== `${value}`) input[property] = value;
    });
    return input;
  }

  createTextField(label, binding, properties = {}) {
    return createField(
      label,
      this.bindInput(createElement("input", { type: "text", maxLength: 500, ...properties }), binding),
    );
  }

  createMultilineField(label, binding, placeholder) {
    return createField(label, this.bindInput(createElement("textarea", { rows: 2, placeholder }), binding), ".mp-wide");
  }

  createListField(label, binding, placeholder) {
    const input = createElement("input", { type: "text", placeholder });
    const parse = () =>
      input.value
        .split(LIST_SEPARATOR)
        .map((value) => value.trim())
        .filter(Boolean);
    return createField(label, this.bindInput(input, binding, { format: (values) => values?.join(", ") ?? "", parse }));
  }

  createNumberField(label, binding, properties) {
    const input = createElement("input", { type: "number", step: "any", placeholder: t("auto"), ...properties });
    const parse = () => (input.value === "" ? undefined : input.valueAsNumber);
    return createField(label, this.bindInput(input, binding, { parse }));
  }

  /** Each of `choices` is a value or a [value, label] pair. `unsetLabel` adds an option for no value. */
  createSelectField(label, binding, choices, unsetLabel) {
    const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, getValueLabel(choice)]));
    const options = [...(unsetLabel ? [["", unsetLabel]] : []), ...pairs].map(([value, text]) =>
      createElement("option", { value }, text),
    );
    const select = createElement("select", { "aria-label": label }, options);
    const parse = () => pairs.find(([value]) => `${value}` === select.value)?.[0];
    return createField(label, this.bindInput(select, binding, { event: "change", parse }));
  }

  createCheckbox(label, binding, defaultValue = false) {
    const input = createElement("input", { type: "checkbox" });
    const parse = () => (input.checked === defaultValue ? undefined : input.checked);
    this.bindInput(input, binding, {
      event: "change",
      property: "checked",
      format: (value) => value ?? defaultValue,
      parse,
    });
    return createElement("label.mp-check", {}, input, label);
  }

  /** The value is a description, a hex code or a name from the palette, whose colors are shown as swatches. */
  createColorField(label, binding) {
    const swatches = Object.keys(this.store.document.palette ?? {}).map((name) => {
      const onclick = () => this.store.editDocument(() => binding.set(binding.get() === name ? undefined : name));
      const swatch = createElement("button.mp-swatch", {
        type: "button",
        title: name,
        "aria-label": `${label}: ${name}`,
        onclick,
      });
      this.addUpdateListener(() => {
        swatch.style.background = this.store.view?.swatches[name] ?? "";
        swatch.ariaPressed = binding.get() === name;
      });
      return swatch;
    });
    const input = createElement("input", {
      type: "text",
      maxLength: 500,
      placeholder: t("words or #hex"),
      "aria-label": label,
    });
    return createFieldGroup(label, createElement("div.mp-row.mp-wrap", {}, this.bindInput(input, binding), swatches));
  }

  createAlignField(binding) {
    return this.createSelectField(t("Align"), binding, ["left", "center", "right"], t("Auto"));
  }

  /** Return fields for the properties that a named style can have. */
  createStylePropertyFields(getTargets, { hasSize = true } = {}) {
    const bindKey = (name) => bindProperty(getTargets, name);
    return [
      this.createSelectField(t("Role"), bindKey("role"), ROLES, t("Auto")),
      this.createTextField(t("Font"), bindKey("font"), { placeholder: t("such as bold serif") }),
      this.createColorField(t("Colour"), bindKey("color")),
      this.createAlignField(bindKey("align")),
      hasSize && this.createNumberField(t("Size ×"), bindKey("size"), { min: 0.2, max: 8, placeholder: "1" }),
    ];
  }

  /** Return a field that selects a named style, and the fields that override its properties. */
  createStyleFields(getTargets, options) {
    const choices = Object.keys(this.store.document.styles ?? {}).map((name) => [name, name]);
    return [
      choices.length > 0 &&
        this.createSelectField(t("Style"), bindProperty(getTargets, "style"), choices, t("By role")),
      ...this.createStylePropertyFields(getTargets, options),
    ];
  }
}

function createField(label, input, extraClass = "") {
  return createElement(`label.mp-field${extraClass}`, {}, createElement("span", {}, label), input);
}

export function createFieldGroup(label, controls) {
  return createElement("div.mp-field", {}, createElement("span", {}, label), controls);
}

/** Return the `inputs` for a page's width and height, and the labelled `fields` that contain them. */
export function createSizeInputs(size) {
  const inputs = size.map((value) =>
    createElement("input", { type: "number", value, min: 64, max: 16384, required: true }),
  );
  return { inputs, fields: [t("Width"), t("Height")].map((label, axis) => createField(label, inputs[axis])) };
}

const isOpenByTitle = new Map();

/** Return a collapsible section. A section that is created again keeps its open state. */
export function createSection(title, children, isInitiallyOpen = true) {
  const open = isOpenByTitle.get(title) ?? isInitiallyOpen;
  const details = createElement("details.mp-section", { open }, createElement("summary", {}, title), children);
  details.addEventListener("toggle", () => isOpenByTitle.set(title, details.open));
  return details;
}
