// Draws the part of a graph that is in view, and an overview of all of it. Pans and zooms.

const BOX = { width: 208, height: 44 };
const PITCH = { x: 232, y: 72 };
/** The zoom under which text cannot be read, and is left out. */
const LEGIBLE = 0.4;
/** The zoom at which a part of a large graph is shown. */
const COMFORTABLE = 0.9;

class GraphCanvas {
  /** Where the graph's origin is on the canvas, and how large one of its units. */
  view = { x: 0, y: 0, zoom: 1 };
  selected = null;
  /** The nodes that a search has found, or null if there are none. */
  found = null;

  constructor(canvas, overview, coloring, onPick) {
    Object.assign(this, { canvas, overview, coloring });
    this.listen(onPick);
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  show(graph) {
    this.graph = graph;
    this.layout = graph.layout ??= layOut(graph.nodes);
    const { width, height } = this.extent;
    const zoom = this.fittingZoom > 0.65 ? this.fittingZoom : COMFORTABLE;
    const [spareX, spareY] = [this.canvas.clientWidth - width * zoom, this.canvas.clientHeight - height * zoom];
    this.moveTo({ x: Math.max(20, spareX / 2), y: Math.max(20, spareY / 2), zoom });
  }

  get extent() {
    const { columns, rows } = this.layout;
    return { width: (columns - 1) * PITCH.x + BOX.width, height: (rows.length - 1) * PITCH.y + BOX.height };
  }

  get fittingZoom() {
    const { width, height } = this.extent;
    return Math.min(1, (this.canvas.clientWidth - 40) / width, (this.canvas.clientHeight - 40) / height);
  }

  moveTo(view) {
    Object.assign(this.view, view);
    this.redraw();
  }

  centerOn(x, y, zoom) {
    this.moveTo({ x: this.canvas.clientWidth / 2 - x * zoom, y: this.canvas.clientHeight / 2 - y * zoom, zoom });
  }

  fit() {
    this.centerOn(this.extent.width / 2, this.extent.height / 2, this.fittingZoom);
  }

  /** Brings a node to the middle, and with it all columns if they fit. */
  goTo({ row, column }) {
    const zoom = Math.max(this.view.zoom, COMFORTABLE);
    const fits = this.extent.width * zoom < this.canvas.clientWidth;
    this.centerOn(
      fits ? this.extent.width / 2 : column * PITCH.x + BOX.width / 2,
      row * PITCH.y + BOX.height / 2,
      zoom,
    );
  }

  /** The point at `x` and `y` stays where it is. */
  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const { view } = this;
    const zoom = clamp(view.zoom * factor, Math.min(0.2, this.fittingZoom), 2.5);
    this.moveTo({ x: x - ((x - view.x) * zoom) / view.zoom, y: y - ((y - view.y) * zoom) / view.zoom, zoom });
  }

  nodeAt({ offsetX, offsetY }) {
    const [x, y] = [(offsetX - this.view.x) / this.view.zoom, (offsetY - this.view.y) / this.view.zoom];
    if (x % PITCH.x > BOX.width || y % PITCH.y > BOX.height) return undefined;
    return this.layout.rows[Math.floor(y / PITCH.y)]?.find(({ column }) => column === Math.floor(x / PITCH.x));
  }

  listen(onPick) {
    const { canvas, overview, view } = this;
    let grip;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      grip = { x: event.clientX, y: event.clientY, view: { ...view }, hasMoved: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      canvas.title = this.nodeAt(event)?.layer ?? "";
      canvas.style.cursor = canvas.title ? "pointer" : "";
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const [dx, dy] = [event.clientX - grip.x, event.clientY - grip.y];
      grip.hasMoved ||= Math.hypot(dx, dy) > 4;
      if (grip.hasMoved) this.moveTo({ x: grip.view.x + dx, y: grip.view.y + dy });
    });
    canvas.addEventListener("click", (event) => grip.hasMoved || onPick(this.nodeAt(event)));
    canvas.addEventListener("wheel", (event) => {
      const zooms = event.ctrlKey || event.metaKey;
      // Until the graph has been clicked, the wheel scrolls the page past it.
      if (!zooms && document.activeElement !== canvas) return;
      event.preventDefault();
      if (zooms) this.zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 100), event.offsetX, event.offsetY);
      else this.moveTo({ x: view.x - event.deltaX, y: view.y - event.deltaY });
    });
    const jump = ({ offsetY }) => {
      const y = clamp(offsetY / overview.clientHeight, 0, 1) * this.extent.height;
      this.moveTo({ y: canvas.clientHeight / 2 - y * view.zoom });
    };
    overview.addEventListener("pointerdown", (event) => {
      overview.setPointerCapture(event.pointerId);
      jump(event);
    });
    overview.addEventListener("pointermove", (event) => overview.hasPointerCapture(event.pointerId) && jump(event));
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const style = getComputedStyle(this.canvas);
      const names = ["card", "ink", "muted", "wire", "accent"];
      this.theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
      this.theme.font = style.fontFamily;
      // The rows at the canvas's top and bottom edges.
      const [top, bottom] = [0, this.canvas.clientHeight].map((y) => (y - this.view.y) / this.view.zoom / PITCH.y);
      this.drawGraph(cleared(this.canvas), top, bottom);
      this.drawOverview(cleared(this.overview), top, bottom);
    });
  }

  drawGraph(pen, top, bottom) {
    const { view, selected } = this;
    pen.transform(view.zoom, 0, 0, view.zoom, view.x, view.y);
    const wires = [new Path2D(), new Path2D()];
    for (const node of this.graph.nodes.filter(({ row, lastRow }) => row < bottom && lastRow > top)) {
      node.readers.forEach((reader) => addWire(wires[Number(node === selected || reader === selected)], node, reader));
    }
    [this.theme.wire, this.theme.accent].forEach((color, at) => {
      Object.assign(pen, { strokeStyle: color, lineWidth: (1.25 + at) / Math.max(view.zoom, 0.1) ** 0.5 });
      pen.stroke(wires[at]);
    });
    const [left, right] = [0, this.canvas.clientWidth].map((x) => (x - view.x) / view.zoom / PITCH.x);
    const rows = this.layout.rows.slice(Math.max(0, Math.floor(top)), Math.max(0, Math.ceil(bottom)));
    rows
      .flat()
      .filter(({ column }) => column + 1 > left && column < right)
      .forEach((node) => this.drawNode(pen, node));
  }

  drawNode(pen, node) {
    const {
      theme,
      coloring,
      view: { zoom },
    } = this;
    const [x, y, color] = [node.column * PITCH.x, node.row * PITCH.y, colorOf(coloring, coloring.rank(node))];
    const opacity = !this.found || this.found.has(node) ? 1 : 0.45;
    if (zoom < LEGIBLE) {
      Object.assign(pen, { globalAlpha: opacity, fillStyle: node === this.selected ? theme.ink : color });
      return pen.fillRect(x, y, Math.max(BOX.width, 3 / zoom), Math.max(BOX.height, 1 / zoom));
    }
    pen.beginPath();
    pen.roundRect(x, y, BOX.width, BOX.height, node.is_edge ? BOX.height / 2 : 7);
    Object.assign(pen, { globalAlpha: 1, fillStyle: theme.card }).fill();
    Object.assign(pen, { globalAlpha: node.is_edge ? 0 : 0.18 * opacity, fillStyle: color }).fill();
    const outline =
      node === this.selected ? { strokeStyle: theme.ink, lineWidth: 2.5 } : { strokeStyle: color, lineWidth: 1.25 };
    Object.assign(pen, { globalAlpha: opacity, ...outline }).stroke();

    const [inset, room] = [13, BOX.width - 26];
    const write = (text, font, fillStyle, textAlign, down, cut) => {
      Object.assign(pen, { font: `${font} ${theme.font}`, fillStyle, textAlign });
      pen.fillText(
        cut ? shortened(pen, text, cut) : text,
        x + inset + (textAlign === "right" ? room : 0),
        y + down,
        room,
      );
      return pen.measureText(text).width;
    };
    const taken = write(node.op, "600 12.5px", theme.ink, "left", 18);
    const tensor = node.outputs[0] ?? node.inputs[0];
    const label = coloring.label ? coloring.label(node) : tensor && shape(tensor.shape);
    if (label && taken < room - 30) write(label, "10.5px", theme.muted, "right", 18, room - taken - 6);
    write(node.layer, "11px", theme.muted, "left", 35, room);
  }

  /** A stripe for each row, which shows the search's finds if there is one. */
  drawOverview(pen, top, bottom) {
    const [{ clientWidth: width, clientHeight: height }, { rows }] = [this.overview, this.layout];
    const count = Math.min(rows.length, Math.floor(height / 2));
    const ranks = Array(count).fill(-2);
    for (const node of this.graph.nodes.filter((node) => !this.found || this.found.has(node))) {
      const at = Math.floor((node.row * count) / rows.length);
      ranks[at] = Math.max(ranks[at], this.coloring.rank(node) ?? -1);
    }
    ranks.forEach((rank, at) => {
      const [from, to] = [at, at + 1].map((edge) => Math.round((edge * height) / count));
      if (rank > -2)
        Object.assign(pen, { fillStyle: colorOf(this.coloring, rank) }).fillRect(9, from, width - 18, to - from);
    });
    const [from, to] = [top, bottom].map((row) => clamp((row / rows.length) * height, 1, height - 1));
    Object.assign(pen, { strokeStyle: this.theme.ink, lineWidth: 1.5 }).strokeRect(
      4,
      from,
      width - 8,
      Math.max(3, to - from),
    );
  }
}

/** A blank context whose unit is the CSS pixel. */
function cleared(canvas) {
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function addWire(path, source, reader) {
  const [from, to] = [source, reader].map(({ column }) => column * PITCH.x + BOX.width / 2);
  const [end, gap] = [reader.row * PITCH.y, PITCH.y - BOX.height];
  path.moveTo(from, source.row * PITCH.y + BOX.height);
  path.lineTo(from, end - gap);
  path.bezierCurveTo(from, end - gap / 4, to, end - (3 * gap) / 4, to, end);
}

/** As much of the end of a text as fits a width. */
function shortened(pen, text, width) {
  const fits = (candidate) => pen.measureText(candidate).width <= width;
  if (fits(text)) return text;
  let kept = text.slice(-48);
  while (kept && !fits(`…${kept}`)) kept = kept.slice(1);
  return `…${kept}`;
}
