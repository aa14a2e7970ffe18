// The error in each layer of a quantized model, and how its values fill its range.

const MOST_BARS = 400;

function showErrors({ quantization, layer_calls }, ops) {
  if (!quantization) {
    byId("error").hidden = document.querySelector('nav a[href="#error"]').hidden = true;
    return;
  }
  const layers = ops.filter((node) => node.error);
  if (!layers.length)
    return fill(
      "error",
      tag("p.muted", `No layer was measured: ${layer_calls.Err ?? "none has a twin in the float model"}.`),
    );
  const introduction = [
    tag("b", "Own"),
    " is a layer’s SQNR when it is fed the float model’s values: the error that it adds. ",
    tag("b", "Accumulated"),
    " includes the error of all layers before it. Higher is better, and each 6 dB halves the error. ",
    "A layer of several ops is measured at its last. ",
    `Measured in ${counted(layer_calls.Ok, "call")} of the check.`,
  ];
  const columns = [
    { title: "Layer, the noisiest first", cell: (node) => layerLink(node.layer, node) },
    { title: "Op", width: "17%", kind: "muted", cell: (node) => [node.op, node.error.rescaled && rescaledTag()] },
    { title: "Type", width: "62px", kind: "muted", cell: (node) => node.outputs[0].dtype },
    {
      title: "Own",
      width: "76px",
      kind: "number",
      cell: ({ error }) => tag(`b.${["", "", "fair", "bad"][errorRank(error.own)]}`, decibels(error.own)),
    },
    { title: "Accumulated", width: "100px", kind: "number", cell: ({ error }) => decibels(error.accumulated) },
    { title: "Float values", width: "17%", cell: ({ error }) => histogram(error.histogram, 28) },
    {
      title: "Quantized range",
      width: "140px",
      kind: "number",
      cell: ({ error }) => error.histogram.range && span(error.histogram.range),
    },
    { title: "Outside", width: "60px", kind: "number", cell: ({ error }) => clippedShare(error.histogram) },
  ];
  const key = swatches([
    ["var(--wash)", "quantized range"],
    ["var(--accent)", "float values, counted on a log scale"],
    ["var(--bad)", "outside of the range, which is harmless where the next op flattens them"],
  ]);
  fill(
    "error",
    tag("p.muted", introduction),
    errorChart(noisiestOfRuns(layers)),
    tag(
      "div.card",
      tag("p.legend.muted", key),
      table(
        columns,
        layers.toSorted((a, b) => a.error.own - b.error.own),
      ),
    ),
  );
}

const span = ([low, high]) => `${real(low)} to ${real(high)}`;
const clippedShare = ({ range, clipped, counts }) => range && percent(clipped / Math.max(1, sum(counts)));
const rescaledTag = () =>
  element("span.tag", { title: "Its channels were equalized. The float values are scaled to match." }, "rescaled");

/** No more layers than the chart has room for: of each run of neighbours, the one with the most error of its own. */
function noisiestOfRuns(layers) {
  const length = Math.ceil(layers.length / MOST_BARS);
  const runs = Map.groupBy(layers, (_, at) => Math.floor(at / length)).values();
  return [...runs].map((run) => run.reduce((worst, node) => (node.error.own < worst.error.own ? node : worst)));
}

/** Both SQNRs of each layer, in the order in which they run. A bar hangs from the top, so the longest is the worst. */
function errorChart(layers) {
  const [width, height, left, margin] = [1200, 210, 48, 10];
  const figures = layers.flatMap(({ error }) => [error.own, error.accumulated]);
  const low = Math.max(-20, Math.min(0, 10 * Math.floor(-greatest(figures.map((db) => -db)) / 10)));
  const high = clamp(10 * Math.ceil(greatest(figures) / 10 + 0.1), 40, 70);
  const step = (width - left) / layers.length;
  const y = (db) => margin + ((high - clamp(db, low, high)) / (high - low)) * (height - 2 * margin);
  const ticks = Array.from({ length: (high - low) / 10 + 1 }, (_, at) => low + 10 * at).map((db) => [
    element("line", { x1: left, x2: width, y1: y(db), y2: y(db) }),
    element("text", { x: left - 6, y: y(db) + 4, "text-anchor": "end" }, `${db === high ? "≥" : ""}${db} dB`),
  ]);
  const thickness = clamp(0.7 * step, 1, 28);
  const bars = layers.map((node, at) => {
    const { own, accumulated } = node.error;
    const box = {
      x: left + (at + 0.5) * step - thickness / 2,
      y: margin,
      width: thickness,
      height: Math.max(2, y(own) - margin),
    };
    const title = tag("title", `${node.layer}\nown ${decibels(own)}, accumulated ${decibels(accumulated)}`);
    return element("rect", { ...box, fill: HEAT[errorRank(own)], click: () => reveal(node) }, title);
  });
  const points = layers.map(({ error }, at) => `${left + (at + 0.5) * step},${y(error.accumulated)}`);
  const line = element("path.accumulated", { d: `M${points.join("L")}`, "pointer-events": "none" });
  const key = swatches([
    [`linear-gradient(90deg, ${HEAT})`, "own: a longer bar is more error"],
    ["var(--accent)", "accumulated, from the first layer to the last"],
  ]);
  return tag(
    "div.card",
    tag("p.legend.muted", key),
    element("svg.chart", { viewBox: `0 0 ${width} ${height}` }, ticks, bars, line),
  );
}

/** Counts go on a log scale, since it is the thin tails that decide a range. */
function histogram({ counts, start, width, range }, height) {
  const top = Math.log1p(greatest(counts));
  const [low, high] = range?.map((end) => (end - start) / width) ?? [0, counts.length];
  const bars = (isInside) => {
    const own = counts.map(
      (count, at) =>
        count &&
        (at + 1 > low - 0.5 && at < high + 0.5) === isInside &&
        `M${at},1h.85v${-Math.log1p(count) / top}h-.85z`,
    );
    return { d: own.filter(Boolean).join("") };
  };
  return element(
    "svg.histogram",
    { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none", height },
    range && element("rect.range", { x: low, width: high - low, height: 1 }),
    element("path.kept", bars(true)),
    element("path.clipped", bars(false)),
  );
}
