// Lets the user select a table's encoding from previews of one cell. Nothing is selected automatically.
import { createButton, createElement } from "./dom.js";
import { listEncodingCandidates } from "./encoding_candidates.js";
import { t } from "./i18n.js";

/** Resolves to the selected encoding, or to null if `bytes` need none or the dialog is cancelled. */
export async function chooseEncoding(name, bytes, encodings, languages) {
  const candidates = listEncodingCandidates(bytes, encodings, languages);
  if (!candidates.length) return null;
  const { promise, resolve } = Promise.withResolvers();
  const title = t("Choose the encoding of {name}", { name });
  const createOption = ({ encoding, sample }) =>
    createElement(
      "button",
      { type: "button", onclick: () => dialog.close(encoding) },
      createElement("bdi", {}, sample),
      createElement("small", {}, encoding),
    );
  const dialog = createElement(
    "dialog.mp-encoding-chooser",
    {
      "aria-label": title,
      onkeydown: (event) => event.stopPropagation(), // keeps Delete and other shortcuts from the graph
      onclose: () => {
        dialog.remove();
        resolve(dialog.returnValue || null);
      },
    },
    createElement("link", { rel: "stylesheet", href: new URL("./encoding_chooser.css", import.meta.url).href }),
    createElement("h2", {}, title),
    createElement("p", {}, t("This file is not UTF-8. Select the line in which its text is correct.")),
    createElement("div", {}, candidates.map(createOption)),
    createElement(
      "footer",
      {},
      createElement("p", {}, t("If none is correct, save the table as CSV UTF-8 or XLSX.")),
      createButton(t("Cancel"), () => dialog.close()),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}
