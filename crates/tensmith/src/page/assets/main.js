// Reads the data, and fills each section.

function main() {
  const report = JSON.parse(byId("data").textContent);
  const nodes = report.graphs.flatMap((graph) => graph.nodes.map((node) => Object.assign(node, { graph })));
  const ops = nodes.filter((node) => !node.is_edge);
  showSummary(report);
  showAdvice(report);
  showSize(report, ops);
  showTime(report, ops);
  showErrors(report, ops);
  showChanges(report, ops);
  showGraph(report, nodes);
}

main();
