// Where the size and the time go, by kind of op and by layer.

/** Two tables of the ops that have some `cost`, with shares of `total`. `extra` rows join those by kind. */
function breakdown(ops, cost, format, total, extra = []) {
  const layers = ops.filter((node) => cost(node) > 0).map((node) => ({ node, cost: cost(node) }));
  const kinds = [...Map.groupBy(layers, ({ node }) => node.op)].map(([name, own]) => {
    return { name: [name, tag("span.muted", ` × ${whole(own.length)}`)], cost: sum(own.map((layer) => layer.cost)) };
  });
  const ranking = (names, rows) => {
    rows.sort((a, b) => b.cost - a.cost);
    const figures = [
      { title: "", width: "13%", cell: (row) => bar(row.cost / rows[0].cost) },
      { title: "", width: "74px", kind: "number", cell: (row) => format(row.cost) },
      { title: "Share", width: "48px", kind: "number.muted", cell: (row) => percent(row.cost / total) },
    ];
    return rows.length > 0 && tag("div.card", table([...names, ...figures], rows));
  };
  const layerColumn = { title: "By layer", cell: ({ node }) => layerLink(node.layer, node) };
  const opColumn = { title: "", width: "21%", kind: "muted", cell: ({ node }) => node.op };
  return tag(
    "div.grid.costs",
    ranking([{ title: "By kind of op", cell: (row) => row.name }], [...kinds, ...extra]),
    ranking([layerColumn, opColumn], layers),
  );
}

function showSize(report, ops) {
  const weights = sum(ops.map((node) => node.weight_bytes));
  const shared = "A constant that several ops read counts for the first.";
  if (report.is_sparse) {
    const text = `The file has ${bytes(report.bytes)}. These sizes, ${bytes(weights)} in all, include the zeros.`;
    return fill(
      "size",
      tag("p.muted", `${text} ${shared}`),
      breakdown(ops, (node) => node.weight_bytes, bytes, weights),
    );
  }
  const rest = { name: tag("span.muted", "graph, scales, metadata"), cost: report.bytes - weights };
  fill(
    "size",
    tag("p.muted", `Constants are ${bytes(weights)} of the file’s ${bytes(report.bytes)}. ${shared}`),
    breakdown(ops, (node) => node.weight_bytes, bytes, report.bytes, [rest]),
  );
}

function showTime({ runs }, ops) {
  const total = sum(ops.map((node) => node.ms));
  const caveat =
    `The ops take ${duration(total)} when they run one by one, unfused, and each result is copied out. ` +
    "Each time is the least of several runs, on one thread of tensmith’s own runtime, on the machine that converted " +
    "the model. LiteRT on a device will differ, so go by the shares. A loop or a branch includes the ops within it.";
  const line = ({ signature, whole: { Ok: run, Err: reason } }) => {
    const inputs = run?.shapes.length ? `, on ${run.shapes.map(shape).join(", ")}` : "";
    return tag(
      "p",
      tag("code", signature),
      run ? ` takes ${duration(run.ms)} as a whole${inputs}, with ${run.isa} kernels.` : ` was not timed: ${reason}.`,
    );
  };
  fill(
    "time",
    runs.map(line),
    total > 0 && [tag("p.muted", caveat), breakdown(ops, (node) => node.ms, duration, total)],
  );
}
