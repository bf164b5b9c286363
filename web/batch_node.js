// Adds table upload, report updates during a batch, and report download to MossPressRun.
import { api, app, chainCallback, findNodeByExecutionId, findWidget, recordGraphChange } from "./comfyui.js";
import { chooseFile } from "./editor/dom.js";
import { chooseEncoding } from "./editor/encoding_chooser.js";
import { t } from "./editor/i18n.js";
import { TABLE_CHANGE_EVENT } from "./editor/row_preview.js";
import { getFileUrl, uploadFile } from "./editor/server.js";

const TABLE_EXTENSIONS = ".csv,.tsv,.txt,.xlsx,.xlsm";
const DEFAULT_ENCODING = "utf-8";

app.registerExtension({
  name: "moss_press.run",

  setup() {
    api.addEventListener("moss_press.report", ({ detail }) => {
      const node = findNodeByExecutionId(detail.node);
      if (node?.comfyClass === "MossPressRun") node.onExecuted(detail.outputs);
    });
  },

  nodeCreated(node) {
    if (node.comfyClass !== "MossPressRun") return;
    addButton(node, "upload_table", t("Upload a table"), () =>
      chooseFile(TABLE_EXTENSIONS, (file) => uploadTable(node, file)),
    );
    addButton(node, "download_report", t("Download the report (CSV)"), () => downloadReport(node));
    chainCallback(findWidget(node, "table"), "callback", () => updateEncoding(node).catch(showError));
    node.onDragOver = (event) => [...(event.dataTransfer?.items ?? [])].some((item) => item.kind === "file");
    node.onDragDrop = (event) => {
      const file = [...event.dataTransfer.files].find(isTableFile);
      if (file) uploadTable(node, file);
      return Boolean(file);
    };
  },
});

function addButton(node, name, label, callback) {
  Object.assign(node.addWidget("button", name, null, callback, { serialize: false }), { label, serialize: false });
}

function isTableFile(file) {
  return TABLE_EXTENSIONS.split(",").some((extension) => file.name.toLowerCase().endsWith(extension));
}

async function uploadTable(node, file) {
  const [table, locale] = [findWidget(node, "table"), findWidget(node, "locale")];
  // Only the file that this node already uses is overwritten. Any other file with that name is kept.
  const name = await uploadFile(file, table.value === file.name).catch(showError);
  if (!name) return;
  // A Vue node observes only the assignment of `values`, and marks a value that it does not list as invalid.
  if (!table.options.values.includes(name)) table.options.values = [...table.options.values, name];
  // A table file stores no locale, so the default is the browser's.
  locale.value ||= navigator.language;
  table.value = name;
  table.callback(name);
}

/** Set `encoding` for the selected table. The previous table's value would decode a UTF-8 file without an error. */
async function updateEncoding(node) {
  const [table, encoding] = [findWidget(node, "table"), findWidget(node, "encoding")];
  const name = table.value;
  encoding.value = DEFAULT_ENCODING;
  try {
    const bytes = await fetchTextTable(name);
    if (!bytes || table.value !== name) return;
    const languages = [findWidget(node, "locale").value, ...navigator.languages];
    const selectedEncoding = await chooseEncoding(name, bytes, encoding.options.values, languages);
    if (selectedEncoding && table.value === name) encoding.value = selectedEncoding;
  } finally {
    recordGraphChange();
    window.dispatchEvent(new Event(TABLE_CHANGE_EVENT));
  }
}

/** Return the bytes of a CSV or TSV file in the input directory, or null for any other value of `table`. */
async function fetchTextTable(name) {
  const [, subfolder = "", filename] = /^(?:(.*)\/)?([^/]*\.(?:csv|tsv|txt))$/is.exec(name) ?? [];
  if (!filename) return null;
  const query = new URLSearchParams({ filename, subfolder, type: "input" });
  const response = await api.fetchApi(`/view?${query}`, { cache: "no-store" });
  return response.ok ? new Uint8Array(await response.arrayBuffer()) : null;
}

function downloadReport(node) {
  const file = node.mossPressOutputs?.tables?.[0];
  if (!file) return showToast("info", t("Run this node first."));
  Object.assign(document.createElement("a"), { href: getFileUrl(file), download: file.filename }).click();
}

function showError(error) {
  showToast("error", error.message);
}

function showToast(severity, detail) {
  app.extensionManager.toast.add({ severity, summary: "MOSS Press", detail, life: 8000 });
}
