// Places a graph's nodes on a grid, from top to bottom, in about linear time.
//
// A node keeps its column down to its last reader's row. So each wire runs straight down its own column, bends once
// just above its reader, and never passes under a node.

const sources = (node) => [...new Set(node.inputs.map(({ from }) => node.graph.nodes[from]).filter(Boolean))];

/** Gives each node a `row`, a `column` and its `readers`. Returns the nodes by row, and the number of columns. */
function layOut(nodes) {
  nodes.forEach((node) => (node.readers = []));
  for (const node of nodes) {
    node.row = greatest(sources(node).map(({ row }) => row + 1));
    sources(node).forEach((source) => source.readers.push(node));
  }
  // What only widens a weight belongs beside its reader, and not among the inputs.
  const isSideline = (node) => !node.is_edge && !sources(node).length && node.readers.length > 0;
  for (const node of nodes.filter(isSideline))
    node.row = node.readers.reduce((least, { row }) => Math.min(least, row), Infinity) - 1;

  const rows = Array.from({ length: greatest(nodes.map(({ row }) => row + 1)) }, () => []);
  nodes.forEach((node) => rows[node.row].push(node));
  const freeFrom = [];
  const wish = (node) => sources(node).reduce((least, { column }) => Math.min(least, column), Infinity);
  rows.forEach((own, row) => {
    // A free column under a source makes a straight wire. A source that is read again keeps its own.
    const straight = (node) =>
      sources(node)
        .map(({ column }) => column)
        .filter((column) => freeFrom[column] <= row)
        .sort((a, b) => a - b)[0];
    const place = (node, column) => {
      node.column = column;
      node.lastRow = greatest(node.readers.map((reader) => reader.row));
      freeFrom[column] = Math.max(row + 1, node.lastRow);
    };
    const others = own.filter((node) => {
      const column = straight(node);
      if (column !== undefined) place(node, column);
      return column === undefined;
    });
    let column = 0;
    for (const node of others.sort((a, b) => wish(a) - wish(b) || 0)) {
      while (freeFrom[column] > row) column += 1;
      place(node, column);
    }
  });
  return { rows, columns: freeFrom.length };
}
