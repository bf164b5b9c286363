// Opens layouts, tables and backdrop images, and downloads a layout as a file.
import { createElement } from "./dom.js";
import { createSizeInputs } from "./form.js";
import { t } from "./i18n.js";
import { MissingSizeError, postLayoutRequest } from "./server.js";
import { pasteTable } from "./table_commands.js";

/** Have the server parse `body`, prompting for the canvas size if it has none. Return null if the user cancels. */
export async function parseLayout(editor, route, body, query = {}) {
  try {
    return await postLayoutRequest(route, body, query);
  } catch (error) {
    if (!(error instanceof MissingSizeError)) throw error;
    const size = await promptForSize(editor, error.message);
    return size && parseLayout(editor, route, body, { ...query, ...size });
  }
}

/** Resolve to `{ width, height }`, or to null if the dialog is closed. */
function promptForSize(editor, message) {
  return new Promise((resolve) => {
    const { inputs, fields } = createSizeInputs(editor.store.size);
    const onsubmit = (event) => {
      event.preventDefault();
      resolve({ width: inputs[0].valueAsNumber, height: inputs[1].valueAsNumber });
      editor.closeDialog();
    };
    const form = createElement(
      "form.mp-size-form",
      { onsubmit },
      createElement("p", {}, message),
      fields,
      createElement("button.mp-button", {}, t("Open")),
    );
    editor.showDialog(t("What size was it made for?"), form).then(() => resolve(null));
  });
}

/** Replace the document, and show `message` with the `repairs`, the `actions` and an Undo button. */
export function openDocument(store, { document, repairs = [] }, message, actions = []) {
  store.replaceDocument(document);
  store.showNotice([message, ...repairs].join(" "), { actions: [...actions, [t("Undo"), () => store.undo()]] });
}

export function assertNotWired(store) {
  if (store.isWired) throw new Error(t("This layout comes from a wire. Choose “Edit a copy” first."));
}

export function openFile(editor, file) {
  const { store } = editor;
  const isPng = file.type === "image/png";
  return store.runAction(async () => {
    if (file.type.startsWith("image/") && (!isPng || store.isWired)) return setBackdropFile(store, file);
    assertNotWired(store);
    if (/\.(csv|tsv)$/i.test(file.name)) return pasteTable(store, (await postLayoutRequest("rows", file)).table);
    try {
      const result = await parseLayout(editor, "open_file", file, { name: file.name });
      if (!result) return;
      openDocument(store, result, t("Opened {name}.", { name: file.name }));
    } catch (error) {
      if (!isPng) throw error;
      store.showNotice(`${error.message} ${t("It is now the backdrop.")}`);
    }
    if (isPng) setBackdropFile(store, file);
  });
}

export function setBackdropFile(store, file) {
  URL.revokeObjectURL(store.backdrop.file);
  store.setBackdrop({ source: "file", file: URL.createObjectURL(file) });
}

/** `kind` is "document", "draft" or "prompt". A draft or a prompt is exported in the displayed format. */
export function downloadLayout(store, kind) {
  return store.runAction(async () => {
    const content =
      kind === "document"
        ? store.document
        : (await postLayoutRequest("export", JSON.stringify(store.document), store.format))[kind];
    const text = typeof content === "string" ? content : `${JSON.stringify(content, null, 2)}\n`;
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    createElement("a", {
      href,
      download: kind === "document" ? "layout.json" : `${kind}_${store.formatKey}.json`,
    }).click();
    setTimeout(() => URL.revokeObjectURL(href));
  });
}
