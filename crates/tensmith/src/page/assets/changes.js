// What was fused, decomposed or left wide.

const CHANGE_TITLES = {
  placed: "Where each op runs",
  wide: "Left wider than was asked",
  decomposed: "Decomposed into other ops",
  fused: "Fused",
  unfused: "Not fused",
  simplified: "Simplified",
};

const changeText = ({ what, why }) => [prose(what), why && tag("span.muted", `, because ${why}`)];

function showChanges({ changes, quantization }, ops) {
  const byLayer = new Map(ops.filter(({ op }) => !op.endsWith("quantize")).map((node) => [node.layer, node]));
  const entry = (change) => {
    const list = tag("div");
    const more = paged(list, change.layers, (name) => layerLink(name, byLayer.get(name)), 10);
    return tag(
      "details",
      tag("summary", tag("span.tag", counted(change.layers.length, "layer")), changeText(change)),
      list,
      more,
    );
  };
  const work = quantization?.work.map(([mode, share]) => `${percent(share)} in ${mode}`).join(", ");
  fill(
    "changes",
    work && tag("p.muted", `Of the multiplications, ${work}.`),
    [...Map.groupBy(changes, ({ kind }) => kind)].map(([kind, own]) => card(CHANGE_TITLES[kind], own.map(entry))),
    !changes.length && tag("p.muted", "No op was fused, decomposed or left wider than was asked."),
  );
}
