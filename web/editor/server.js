// The editor's HTTP requests. Only the server parses, arranges and validates a layout.
import { api } from "../comfyui.js";
import { t } from "./i18n.js";

const ANNOTATED_NAME = /^(?:(.*)[/\\])?(.*?)(?: \[(input|output|temp)\])?$/s;

/** The server could not be reached. */
export class OfflineError extends Error {}

/** The layout does not state its canvas size, so the request needs `width` and `height`. */
export class MissingSizeError extends Error {}

const formatStatus = (response) => `${response.status} ${response.statusText}`;

/** POST `body` to /api/moss_press/layout/<route>, and return the parsed response. */
export async function postLayoutRequest(route, body = "", query = {}) {
  let response;
  try {
    response = await api.fetchApi(`/moss_press/layout/${route}?${new URLSearchParams(query)}`, {
      method: "POST",
      body,
    });
  } catch {
    throw new OfflineError(t("ComfyUI is not answering. Your edits are kept in the node."));
  }
  if (response.ok) return response.json();
  const failure = await response
    .json()
    .catch(() => ({ error: t("ComfyUI answered {status}.", { status: formatStatus(response) }) }));
  throw failure.needs_size ? new MissingSizeError(failure.error) : new Error(failure.error);
}

/** Upload `file` to ComfyUI's input directory, and return its name there. The route accepts any file type. */
export async function uploadFile(file, overwrite = false) {
  const body = new FormData();
  body.append("image", file);
  body.append("overwrite", overwrite);
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) {
    throw new Error(t("{name} was not uploaded: {status}.", { name: file.name, status: formatStatus(response) }));
  }
  return (await response.json()).name;
}

export function getFileUrl({ filename, subfolder, type }) {
  return api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type })}`);
}

/** `name` has the format of ComfyUI's loaders: "logos/a.png", or "poster.png [output]". */
export function getInputUrl(name) {
  const [, subfolder = "", filename, type = "input"] = ANNOTATED_NAME.exec(name.trim());
  return getFileUrl({ filename, subfolder, type });
}
