// The panel beside the graph.

const headed = (title, ...children) => present(children).length > 0 && [tag("h4", title), children];

/** What shows while no node is chosen. */
function graphDetails({ name, nodes }) {
  const ops = nodes.filter((node) => !node.is_edge);
  const kinds = [...Map.groupBy(ops, (node) => node.op)].sort(([, a], [, b]) => b.length - a.length);
  return [
    tag("h3", name),
    tag("p.muted", `${counted(ops.length, "op")}. Click one for its details.`),
    facts(kinds.map(([op, own]) => [op, whole(own.length)])),
  ];
}

function nodeDetails(node, { graphs, changes }, openGraph) {
  const { error } = node;
  const figures = facts([
    ["Time", node.ms !== null && duration(node.ms)],
    ["Weights", node.weight_bytes && bytes(node.weight_bytes)],
    ["Multiply-adds", node.multiply_adds && amount(node.multiply_adds)],
    ["Own SQNR", error && decibels(error.own)],
    ["Accumulated SQNR", error && decibels(error.accumulated)],
  ]);
  const history = changes.filter(({ layers }) => !node.is_edge && layers.includes(node.layer));
  const opener = (at) => element("button", { click: () => openGraph(graphs[at]) }, graphs[at].name);
  return [
    tag("h3", node.op),
    tag("p.name", node.layer),
    figures,
    headed("Subgraphs", node.subgraphs.map(opener)),
    error && headed(["Float values", error.rescaled && rescaledTag()], valueDetails(error.histogram)),
    headed(
      "Inputs",
      node.inputs.map((input) => operandDetails(input, node.graph.nodes[input.from])),
    ),
    headed(
      "Outputs",
      node.outputs.map((output) => operandDetails(output)),
    ),
    headed("Attributes", node.attributes.length > 0 && facts(node.attributes)),
    headed(
      "What became of this layer",
      history.map((change) => tag("div.operand", changeText(change))),
    ),
  ];
}

function valueDetails(values) {
  const { least, greatest, range } = values;
  return [
    histogram(values, 56),
    facts([
      ["Seen", least <= greatest && span([least, greatest])],
      ["Quantized range", range && span(range)],
      ["Outside of it", clippedShare(values)],
    ]),
  ];
}

function operandDetails(operand, source) {
  return tag(
    "div.operand",
    tag(
      "div",
      tag("b", operand.dtype),
      ` ${shape(operand.shape)}`,
      "bytes" in operand && tag("span.tag", `constant, ${bytes(operand.bytes)}`),
    ),
    operand.scales && tag("div.muted", scalesText(operand.scales)),
    source && layerLink(source.layer, source),
  );
}

function scalesText({ count, least, greatest, zero_point }) {
  const scales = count === 1 ? `scale ${real(least)}` : `${whole(count)} scales, ${span([least, greatest])}`;
  return `${scales}, ${zero_point === null ? "several zero points" : `zero point ${zero_point}`}`;
}
