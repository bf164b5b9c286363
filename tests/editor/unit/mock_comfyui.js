// The parts of ComfyUI's `app` and `api` that the store and the commands use, with a minimal layout server.

export const app = { registerExtension() {}, extensionManager: { setting: { get: () => "en" } } };

/** Return a view in which each block divides its box equally among its children, from top to bottom. */
function buildView(document, query) {
  const size = [Number(query.get("width")) || document.width, Number(query.get("height")) || document.height];
  const view = { size, outermost: {}, items: [], blocks: [] };
  const addEntry = (entry, box) => {
    const [left, top, right, bottom] = box;
    if (entry.block) view.blocks.push({ id: entry.id, box });
    else view.items.push({ id: entry.id, box, font_size: bottom - top });
    for (const [index, child] of (entry.items ?? []).entries()) {
      const height = (bottom - top) / entry.items.length;
      addEntry(child, [left, top + index * height, right, top + (index + 1) * height]);
    }
  };
  for (const entry of document.items) {
    view.outermost[entry.id] = entry.formats?.[size.join("x")] ?? entry.bbox;
    addEntry(entry, view.outermost[entry.id]);
  }
  return view;
}

export const api = {
  isOffline: false,
  /** The `route` and `body` of every request. */
  requests: [],

  async fetchApi(url, { body }) {
    const [path, query] = url.split("?");
    const route = path.replace("/moss_press/layout/", "");
    this.requests.push({ route, body });
    if (this.isOffline) throw new TypeError("Failed to fetch");
    if (!body.startsWith("{")) return Response.json({ error: "This is not JSON." }, { status: 400 });
    const document = JSON.parse(body);
    return Response.json(
      route === "view" ? buildView(document, new URLSearchParams(query)) : { document, repairs: [] },
    );
  },
};
