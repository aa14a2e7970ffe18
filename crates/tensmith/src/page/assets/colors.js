// The ways to colour the graph. Each gives a node a `rank`, or none, which is the place of its colour in the `legend`.
// Where several nodes share a pixel, the highest rank shows.

const NEUTRAL = "#8f9aa9";
const HEAT = ["#86b8d8", "#e9c64f", "#ee8f3b", "#d8403c"];

const TYPES = [
  ["#2fa37a", "int8"],
  ["#9466d8", "int16"],
  ["#2aa5c4", "float, integer weights"],
  ["#4a7be6", "float"],
];

function typeRank({ inputs, outputs }) {
  const { dtype, scales } = outputs[0] ?? inputs[0] ?? {};
  if (scales) return dtype === "int16" ? 1 : 0;
  if (dtype?.startsWith("float")) return inputs.some((input) => input.scales && input.bytes) ? 2 : 3;
}

/** The rank of a layer's own SQNR. */
const errorRank = (db) => [40, 30, 20].filter((limit) => db < limit).length;

function colorings(nodes) {
  const slowest = greatest(nodes.map((node) => node.ms));
  const limits = [0.1, 0.3, 0.6].map((share) => share * slowest);
  const heat = (labels) => labels.map((label, rank) => [HEAT[rank], label]);
  const all = {
    type: { legend: TYPES, rank: typeRank, otherwise: "other" },
    time: {
      legend: heat([`under ${duration(limits[0])}`, ...limits.map((limit) => `from ${duration(limit)}`)]),
      rank: ({ ms }) => (ms === null ? undefined : limits.filter((limit) => ms >= limit).length),
      label: ({ ms }) => ms !== null && duration(ms),
      otherwise: "not timed",
    },
    error: {
      legend: heat(["own SQNR from 40 dB", "30 to 40", "20 to 30", "under 20"]),
      rank: ({ error }) => (error ? errorRank(error.own) : undefined),
      label: ({ error }) => error && decibels(error.own),
      otherwise: "not measured",
    },
  };
  return Object.fromEntries(
    Object.entries(all).filter(([name, { rank }]) => name === "type" || nodes.some((node) => rank(node) >= 0)),
  );
}

const colorOf = ({ legend }, rank) => legend[rank]?.[0] ?? NEUTRAL;
