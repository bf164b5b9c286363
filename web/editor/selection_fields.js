// The inspector's fields for the selected items and blocks. `bindKey(name)` binds a property of all of them.
import {
  addEntries,
  alignSelection,
  distributeSelection,
  duplicateSelection,
  getMovableEntries,
  groupSelection,
  moveEntry,
  removeSelection,
  reorderSelection,
  ungroupSelection,
} from "./commands.js";
import { chooseFile, createButton, createElement, createIconButton } from "./dom.js";
import { canContainText, ENTRY_TEMPLATES, getDisplayName, getKind, isGroup } from "./entries.js";
import { bindProperty, createFieldGroup, createSection } from "./form.js";
import { getLength, translateBox } from "./geometry.js";
import { getValueLabel, t } from "./i18n.js";
import { uploadFile } from "./server.js";
import { createTableFields } from "./table_fields.js";

const GROUP_KINDS = ["stack", "columns", "grid"];
const GENERATED_KINDS = ["text", "object", "character"]; // the model draws these; finishing adds exact items
const IMAGE_EXTENSIONS = ".png,.jpg,.jpeg,.webp,.tif,.tiff,.gif,.bmp";
const FONT_EXTENSIONS = ".ttf,.otf,.ttc";

const getLowerCaseLabel = (kind) => getValueLabel(kind).toLowerCase();

export function createSelectionFields(form) {
  const { store } = form;
  const ids = [...store.selectedIds];
  const getEntries = () => ids.map((id) => store.locations.get(id)?.entry).filter(Boolean);
  const bindKey = (name) => bindProperty(getEntries, name);
  const [firstEntry] = getEntries();
  const singleEntry = ids.length === 1 ? firstEntry : null;
  const { parent } = store.locations.get(firstEntry.id);
  const hasSize = Boolean(parent || firstEntry.block);
  const createPositionFields = parent ? createChildPositionFields : createTopLevelPositionFields;
  return [
    createHeading(store, singleEntry, parent),
    singleEntry?.label && createItemFields(form, singleEntry, bindKey),
    singleEntry?.block === "table" && createTableFields(form, singleEntry.id),
    singleEntry?.block && createBlockFields(form, singleEntry, bindKey),
    getEntries().every(canContainText) &&
      createSection(t("Lettering"), form.createStyleFields(getEntries, { hasSize })),
    createSection(t("Position"), createPositionFields(form, singleEntry, bindKey)),
    createSection(t("More"), createAdditionalFields(form, singleEntry, bindKey)),
  ];
}

function createHeading(store, singleEntry, parent) {
  const title = singleEntry
    ? getValueLabel(getKind(singleEntry))
    : t("{count} selected", { count: store.selectedIds.length });
  const selectParent = () => store.setSelection([parent.id]);
  return createElement(
    "div.mp-heading",
    {},
    parent && createButton(`${getValueLabel(parent.block)} ›`, selectParent, t("Select the block around it (Esc)")),
    createElement("strong", {}, title),
    createIconButton("up", parent ? t("Move earlier") : t("Send back"), () => reorderSelection(store, -1), "["),
    createIconButton("down", parent ? t("Move later") : t("Bring forward"), () => reorderSelection(store, 1), "]"),
    createIconButton("duplicate", t("Duplicate"), () => duplicateSelection(store), "Ctrl+D"),
    createIconButton("remove", t("Delete"), () => removeSelection(store), "Delete"),
  );
}

function createItemFields(form, item, bindKey) {
  const isText = item.label === "text";
  const hasTextField = isText || (item.text && !item.exact);
  return createElement(
    "div.mp-section",
    {},
    hasTextField && form.createMultilineField(t("Copy"), bindKey("text"), t("The exact words to print")),
    item.exact ? createExactItemFields(form, item, bindKey) : createCaptionFields(form, item, bindKey("caption")),
    createKindField(form, bindKey),
    !isText && item.exact !== "image" && form.createColorField(t("Colour"), bindKey("color")),
  );
}

function createCaptionFields(form, item, binding) {
  const hint = createElement("p.mp-hint");
  form.addUpdateListener(() => {
    const caption = form.store.view?.items.find(({ id }) => id === item.id)?.caption;
    hint.textContent = caption && caption !== binding.get() ? t("The model reads: {caption}", { caption }) : "";
  });
  const placeholder = item.label === "text" ? t("How the lettering looks") : t("What to draw here");
  return [form.createMultilineField(t("Caption"), binding, placeholder), hint];
}

function createKindField(form, bindKey) {
  const binding = {
    get: () => bindKey("exact").get() ?? bindKey("label").get(),
    set(kind) {
      const isGenerated = GENERATED_KINDS.includes(kind);
      const exactItemLabel = kind === "type" ? "text" : "object";
      bindKey("exact").set(isGenerated ? undefined : kind);
      bindKey("label").set(isGenerated ? kind : exactItemLabel);
    },
  };
  return form.createSelectField(t("Kind"), binding, [
    ...GENERATED_KINDS,
    ["image", t("Image file (exact)")],
    ["qr", t("QR code (exact)")],
    ["type", t("Real font (exact)")],
  ]);
}

function createExactItemFields(form, item, bindKey) {
  const createFields = {
    image: () => [
      createFileFields(form, t("File"), bindKey("file"), "logo.png", IMAGE_EXTENSIONS),
      form.createSelectField(t("Fit"), bindKey("fit"), [["cover", t("Fill the box")]], t("Show all of it")),
    ],
    qr: () => form.createMultilineField(t("Address or text"), bindKey("data"), "https://example.com"),
    type: () => createFileFields(form, t("Font file"), bindKey("font_file"), t("an installed font"), FONT_EXTENSIONS),
  }[item.exact];
  return [
    createFields(),
    createElement("p.mp-hint", {}, t("The model leaves this clear. MOSS Press Finish puts it in.")),
  ];
}

function createFileFields(form, label, binding, placeholder, accept) {
  const { store } = form;
  const uploadAndSetFile = (file) =>
    store.runAction(async () => {
      const name = await uploadFile(file);
      store.editDocument(() => binding.set(name));
    });
  const title = t("Copy a file to ComfyUI's input directory");
  const uploadButton = createButton(t("Upload…"), () => chooseFile(accept, uploadAndSetFile), title);
  return [form.createTextField(label, binding, { placeholder }), createElement("div.mp-row", {}, uploadButton)];
}

function createBlockFields(form, block, bindKey) {
  const { store } = form;
  const createAddButton = (kind) =>
    createIconButton(kind, t("Add {kind} to the block", { kind: getLowerCaseLabel(kind) }), () =>
      addEntries(store, [ENTRY_TEMPLATES[kind].createEntry()], { block: store.locations.get(block.id).entry }),
    );
  const spacingRange = { min: 0, max: 10 };
  return createSection(t("Block"), [
    isGroup(block) && [
      createFieldGroup(
        t("Add"),
        createElement("div.mp-row.mp-wrap.mp-tight", {}, Object.keys(ENTRY_TEMPLATES).map(createAddButton)),
      ),
      form.createSelectField(t("Arrange as"), bindKey("block"), GROUP_KINDS),
    ],
    ["grid", "table"].includes(block.block) &&
      form.createNumberField(t("Across"), bindKey("across"), { min: 1, max: 24, step: 1 }),
    createElement(
      "div.mp-pair",
      {},
      form.createNumberField(t("Gap"), bindKey("gap"), spacingRange),
      form.createNumberField(t("Padding"), bindKey("padding"), spacingRange),
    ),
    form.createSelectField(t("Contents at"), bindKey("valign"), ["top", "middle", "bottom", "spread"], t("Auto")),
    form.createTextField(t("Panel"), bindKey("caption"), {
      placeholder: t("such as A rounded card"),
      maxLength: 20000,
    }),
    form.createColorField(t("Fill"), bindKey("fill")),
    isGroup(block) &&
      createElement(
        "div.mp-row",
        {},
        form.createCheckbox(t("Turn in other formats"), bindKey("turn"), true),
        createButton(t("Take apart"), () => ungroupSelection(store), "Ctrl+Shift+G"),
      ),
  ]);
}

function createChildPositionFields(form, singleEntry, bindKey) {
  const isImage = singleEntry?.label && singleEntry.label !== "text";
  return [
    createElement("p.mp-hint", {}, t("Its block places it. Drag to reorder; Alt+drag pulls it out.")),
    form.createNumberField(t("Weight"), bindKey("weight"), { min: 0.05, max: 20, placeholder: "1" }),
    isImage && [
      form.createNumberField(t("Aspect"), bindKey("aspect"), {
        min: 0.001,
        max: 1000,
        placeholder: t("width ÷ height"),
      }),
      form.createAlignField(bindKey("align")),
      form.createSelectField(
        t("Formats"),
        bindKey("anchor_x"),
        [["stretch", t("Fill its place")]],
        t("Keep proportions"),
      ),
    ],
  ];
}

function createTopLevelPositionFields(form, singleEntry, bindKey) {
  const { store } = form;
  const alignButtons = [
    ["left", t("Align left"), 0, 0],
    ["center", t("Align center"), 0, 0.5],
    ["right", t("Align right"), 0, 1],
    ["top", t("Align top"), 1, 0],
    ["middle", t("Align middle"), 1, 0.5],
    ["bottom", t("Align bottom"), 1, 1],
  ].map(([iconName, label, axis, ratio]) =>
    createIconButton(iconName, label, () => alignSelection(store, axis, ratio)),
  );
  const distributeButtons = [
    createIconButton("distributeX", t("Space evenly across"), () => distributeSelection(store, 0)),
    createIconButton("distributeY", t("Space evenly down"), () => distributeSelection(store, 1)),
  ];
  form.addUpdateListener(() => {
    for (const button of distributeButtons) button.disabled = getMovableEntries(store).length < 3;
  });
  const clearFormatBoxes = () =>
    store.editDocument(() => {
      for (const entry of store.selectedEntries) if (entry.bbox) delete entry.formats?.[store.formatKey];
    });
  const boxLabels = ["X", "Y", t("Width"), t("Height")];
  return [
    createElement("div.mp-row.mp-tight", {}, alignButtons, distributeButtons),
    singleEntry &&
      createElement(
        "div.mp-pair",
        {},
        boxLabels.map((label, index) => createBoxField(form, singleEntry.id, label, index)),
      ),
    store.isAlternateFormat && createButton(t("Place automatically in this format"), clearFormatBoxes),
    form.createSelectField(t("Anchor X"), bindKey("anchor_x"), ["left", "center", "right", "stretch"], t("Auto")),
    form.createSelectField(t("Anchor Y"), bindKey("anchor_y"), ["top", "middle", "bottom", "stretch"], t("Auto")),
  ];
}

/** `index` is 0 for x, 1 for y, 2 for the width and 3 for the height. */
function createBoxField(form, id, label, index) {
  const { store } = form;
  const axis = index % 2;
  const isPosition = index < 2;
  const binding = {
    get() {
      const box = store.getBox(id);
      return box && Math.round(isPosition ? box[axis] : getLength(box, axis));
    },
    set(value) {
      const box = store.getBox(id);
      const newBox = isPosition
        ? translateBox(box, [0, 0].with(axis, value - box[axis]))
        : box.with(index, box[axis] + value);
      store.setBox(store.locations.get(id).entry, newBox);
    },
  };
  return form.createNumberField(label, binding, { min: isPosition ? -16384 : 1, max: 16384, step: 1, required: true });
}

function createAdditionalFields(form, singleEntry, bindKey) {
  const groupButtons = GROUP_KINDS.map((kind) =>
    createIconButton(kind, t("Put in a new {kind} block", { kind: getLowerCaseLabel(kind) }), () =>
      groupSelection(form.store, kind),
    ),
  );
  return [
    createFieldGroup(t("Put in"), createElement("div.mp-row", {}, groupButtons)),
    singleEntry && createParentField(form, singleEntry),
    singleEntry?.label && [
      form.createListField(t("Tags"), bindKey("tags")),
      form.createListField(t("Palette"), bindKey("palette"), t("colours, with commas")),
    ],
    createElement(
      "div.mp-row",
      {},
      form.createCheckbox(t("Locked"), bindKey("locked")),
      form.createCheckbox(t("Hidden"), bindKey("hidden")),
    ),
  ];
}

function createParentField(form, entry) {
  const { store } = form;
  const blocks = store.entries.filter((candidate) => isGroup(candidate) && !store.isWithin(candidate.id, entry.id));
  if (!blocks.length) return null;
  // The binding is read-only, because `moveEntry` makes its own undo step.
  const binding = { get: () => store.locations.get(entry.id)?.parent?.id, set() {} };
  const choices = blocks.map((block) => [block.id, getDisplayName(block)]);
  const field = form.createSelectField(t("Inside"), binding, choices, t("The page"));
  field.addEventListener("change", ({ target }) =>
    moveEntry(store, entry.id, { block: store.locations.get(target.value)?.entry }),
  );
  return field;
}
