// Ties the graph's toolbar, canvas and panel together.

function showGraph(report, nodes) {
  const [{ graphs }, ways] = [report, colorings(nodes)];
  const canvas = new GraphCanvas(byId("canvas"), byId("overview"), ways.type, select);
  const on = (id, event, listener) => byId(id).addEventListener(event, listener);
  let found = [];

  function open(graph) {
    byId("subgraph").selectedIndex = graphs.indexOf(graph);
    canvas.show(graph);
    select(null);
  }

  function select(node) {
    canvas.selected = node;
    canvas.redraw();
    byId("details").replaceChildren(...present(node ? nodeDetails(node, report, open) : graphDetails(canvas.graph)));
    const place = found.includes(node) ? `${whole(found.indexOf(node) + 1)} of ` : "";
    byId("matches").textContent = byId("search").value.trim()
      ? `${place}${whole(found.length)} found${found.length > 1 ? " · Enter for the next" : ""}`
      : "";
  }

  function goTo(node) {
    if (node.graph !== canvas.graph) open(node.graph);
    canvas.goTo(node);
    select(node);
  }

  /** Goes to the neighbour of the selected node in a list, and from either end to the other. */
  function step(list, isBack) {
    const at = list.indexOf(canvas.selected);
    if (list.length) goTo(list.at(isBack ? Math.max(at, 0) - 1 : (at + 1) % list.length));
  }

  function search(text) {
    const words = text.toLowerCase().split(" ").filter(Boolean);
    const fits = ({ op, layer }) => words.every((word) => `${op} ${layer}`.toLowerCase().includes(word));
    found = words.length ? nodes.filter(fits) : [];
    canvas.found = found.length ? new Set(found) : null;
    if (found.length) goTo(found.find((node) => node.graph === canvas.graph) ?? found[0]);
    else select(null);
  }

  function color(way) {
    const ranks = new Set(nodes.map(way.rank));
    const legend = way.legend.filter((_, rank) => way.label || ranks.has(rank));
    byId("legend").replaceChildren(...swatches(ranks.has(undefined) ? [...legend, [NEUTRAL, way.otherwise]] : legend));
    canvas.coloring = way;
    canvas.redraw();
  }

  fill(
    "subgraph",
    graphs.map(({ name }) => tag("option", name)),
  );
  fill(
    "coloring",
    Object.keys(ways).map((name) => tag("option", name)),
  );
  on("subgraph", "change", ({ target }) => open(graphs[target.selectedIndex]));
  on("coloring", "change", ({ target }) => color(ways[target.value]));
  on("search", "input", ({ target }) => search(target.value));
  on("search", "keydown", ({ key, shiftKey }) => key === "Enter" && step(found, shiftKey));
  on("canvas", "keydown", (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    step(canvas.layout.rows.flat(), event.key === "ArrowUp");
  });
  on("zoom-in", "click", () => canvas.zoomBy(1.4));
  on("zoom-out", "click", () => canvas.zoomBy(1 / 1.4));
  on("fit", "click", () => canvas.fit());
  document.addEventListener("reveal", ({ detail }) => {
    byId("graph").scrollIntoView();
    goTo(detail);
  });
  color(ways.type);
  open(graphs[0]);
}
