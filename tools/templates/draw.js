// Runs in ComfyUI's page: creates and positions a template's nodes, and returns the workflow and its API format.
async ({ nodes, rows, view }) => {
  const [GAP, PADDING, TITLE_HEIGHT, GROUP_TITLE_HEIGHT] = [30, 20, LiteGraph.NODE_TITLE_HEIGHT, 50];
  const VERTICAL_GAP = 85; // Vue nodes are taller than the classic ones that are measured here
  await app.loadGraphData({ version: 0.4, nodes: [], links: [], last_node_id: 0, last_link_id: 0 });

  const nodesById = {};
  for (const [id, { class_type, title, properties }] of Object.entries(nodes)) {
    const node = LiteGraph.createNode(class_type);
    nodesById[id] = node;
    app.rootGraph.add(node);
    node.title = title ?? node.title;
    Object.assign(node.properties, properties);
  }
  for (const [id, { class_type, inputs, size }] of Object.entries(nodes)) {
    const node = nodesById[id];
    for (const [name, value] of Object.entries(inputs)) {
      const widget = node.widgets?.find((candidate) => candidate.name === name);
      if (!Array.isArray(value) && widget) widget.value = value;
      else if (!nodesById[value[0]]?.connect(value[1], node, node.findInputSlot(name)))
        throw new Error(`${class_type} rejects the value or link of its input "${name}".`);
    }
    node.setSize([size[0], Math.max(size[1], node.computeSize()[1])]);
  }

  /** A link that passes behind the editor would appear to start there, so reroutes lead it above the node. */
  const addReroutes = (editor, y) => {
    if (editor.type !== "MossPressLayout") return;
    for (const link of app.rootGraph.links.values()) {
      const [origin, target] = [link.origin_id, link.target_id].map((id) => app.rootGraph.getNodeById(id));
      if (origin.pos[1] !== editor.pos[1] || origin.pos[0] >= editor.pos[0] || target.pos[0] <= editor.pos[0]) continue;
      for (const x of [0, editor.size[0]]) app.rootGraph.createReroute([editor.pos[0] + x, y], link);
    }
  };

  let top = 0;
  for (const row of rows) {
    let left = 0;
    let bottom = top;
    const groups = row.map(({ title, columns }) => {
      const start = left;
      left += PADDING - GAP;
      for (const column of columns) {
        let y = top + GROUP_TITLE_HEIGHT;
        for (const id of column) {
          nodesById[id].pos = [left + GAP, y + TITLE_HEIGHT];
          y += TITLE_HEIGHT + nodesById[id].size[1] + VERTICAL_GAP;
        }
        bottom = Math.max(bottom, y - VERTICAL_GAP + PADDING);
        left += GAP + Math.max(...column.map((id) => nodesById[id].size[0]));
      }
      left += PADDING + GAP;
      return { title, start, width: left - GAP - start };
    });
    for (const { title, start, width } of groups) {
      const group = new LiteGraph.LGraphGroup(title);
      Object.assign(group, { pos: [start, top], size: [width, bottom - top], color: top ? "#5b9bc8" : "#999" });
      app.rootGraph.add(group);
    }
    for (const id of row.flatMap(({ columns }) => columns.flat())) addReroutes(nodesById[id], top - GAP / 2);
    top = bottom + GAP;
  }

  Object.assign(app.canvas.ds, view);
  const { workflow, output } = await app.graphToPrompt();
  delete workflow.id; // it is random, so every rebuild would change the file
  return [workflow, output];
};
