// The headline figures, the signatures, and what to try next.

const CHECK_INPUTS = {
  drawn: () => "drawn inputs, which may say little of real ones",
  given: (calls) => `${whole(calls)} of your inputs`,
  calibration: (calls) => `${calls} of the calibration samples`,
  set_aside: (calls) => `${calls} of the samples, set aside from calibration`,
};

const opCount = (summary) => sum(summary.ops.map((ops) => ops.count));
const tile = (title, figure, note, kind = "") =>
  tag("div.card", tag("div.muted", title), tag(`div.figure.${kind}`, figure), tag("small", note));

function showSummary(report) {
  const { model, imported, quantization, timings, refusal } = report;
  const mode = quantization ? `quantized to ${quantization.mode}` : "not quantized";
  const slowest = timings.reduce((most, timing) => (timing.ms > most.ms ? timing : most));
  const run = report.runs.find((run) => run.whole.Ok);
  const tiles = [
    tile("Size", bytes(report.bytes), `from ${bytes(imported.weight_bytes)} of weights`),
    tile("Ops", whole(opCount(model)), `from ${whole(opCount(imported))} as imported`),
    accuracyTile(report.verification),
    run &&
      tile(
        "One call",
        duration(run.whole.Ok.ms),
        `${report.runs.length > 1 ? `${run.signature}, ` : ""}one thread of tensmith`,
      ),
    tile(
      "Conversion",
      duration(sum(timings.map((timing) => timing.ms))),
      `${duration(slowest.ms)} of it in “${slowest.stage}”`,
    ),
  ];
  const notes = quantization?.notes ?? [];
  document.title = `${report.output} · tensmith`;
  fill(
    "summary",
    tag("h1", report.output),
    tag(
      "p.muted",
      "Converted from ",
      tag("code", report.source),
      ` by tensmith ${report.version}, ${quantization?.mode === "float" ? "quantized in part" : mode}.`,
    ),
    refusal &&
      tag(
        "div.card.refusal",
        tag("h3.bad", "The model was not written"),
        tag(
          "p",
          prose(`${refusal} This page shows it as it would have been. `),
          prose("`--allow-noisy` writes it anyway."),
        ),
      ),
    tag("div.grid.tiles", tiles),
    [...Map.groupBy(model.signatures, (signature) => likeness(signature, report))].map(([, alike]) =>
      signatureCard(alike, report.verification),
    ),
    notes.length > 0 &&
      card(
        "Notes",
        notes.map((note) => tag("p", note)),
      ),
  );
}

function accuracyTile({ functions }) {
  const unchecked = functions.filter(({ status }) => status === "unchecked").length;
  if (unchecked === functions.length)
    return tile("Accuracy", "Not checked", functions.length ? "see why below" : "verification is off", "fair");
  const but = unchecked ? `; ${unchecked} not checked` : "";
  const outputs = functions.flatMap(({ outputs = [], inputs }) => outputs.map((output) => ({ ...output, inputs })));
  if (!outputs.length) {
    const error = greatest(functions.map(({ error = 0 }) => error));
    return tile("Accuracy", "Matches", `largest error ${real(error)} of the peak${but}`, "good");
  }
  const reals = outputs.filter((output) => output.equal === null).sort((a, b) => a.sqnr_db - b.sqnr_db);
  const worst = reals.find((output) => !output.follows_choice) ?? reals[0];
  if (!worst)
    return tile(
      "Accuracy",
      percent(Math.min(...outputs.map(({ equal }) => equal))),
      `equal, in the worst output${but}`,
    );
  const isDrawn = worst.inputs === "drawn";
  const which = outputs.length > 1 ? " of the worst output" : "";
  const note = `SQNR${which}${isDrawn ? ", on drawn inputs" : " against float"}${but}`;
  return tile("Accuracy", decibels(worst.sqnr_db), note, isDrawn ? "" : grade(worst.sqnr_db));
}

const checkOf = (key, { functions }) => functions.find(({ signatures }) => signatures.includes(key));

/** Signatures that would have the same card share one. */
const likeness = ({ key, ...edges }, { verification }) => JSON.stringify([edges, checkOf(key, verification) ?? key]);

function signatureCard(alike, verification) {
  const [{ key, inputs, outputs, multiply_adds }] = alike;
  const checked = checkOf(key, verification);
  const edges = [
    ...inputs.map((edge) => ({ ...edge, side: "input" })),
    ...outputs.map((edge, at) => ({ ...edge, side: "output", accuracy: checked?.outputs?.[at] })),
  ];
  const columns = [
    { title: "", width: "70px", kind: "muted", cell: (edge) => edge.side },
    { title: "Name", cell: (edge) => layerLink(edge.name) },
    { title: "Type", width: "12%", cell: (edge) => edge.dtype },
    { title: "Shape", width: "18%", cell: (edge) => shape(edge.shape) },
    checked?.outputs && { title: "Accuracy", width: "34%", cell: ({ accuracy }) => accuracy && accuracyText(accuracy) },
  ];
  const work = multiply_adds > 0 && `${amount(multiply_adds)} multiply-adds. `;
  const keys = alike.map((signature) => signature.key).join(", ");
  return card(
    keys,
    tag("p.muted", work, prose(checkText(checked, verification.tolerance))),
    table(present(columns), edges, 12),
  );
}

function checkText(checked, tolerance) {
  if (!checked) return "Not checked: verification is off.";
  if (checked.status === "unchecked") return `Not checked: ${checked.reason}.`;
  if (checked.status === "measured")
    return `Measured against the float model on ${CHECK_INPUTS[checked.inputs](checked.calls)}.`;
  const how = `${checked.by_layer ? "layer by layer " : ""}on ${checked.given_inputs ? "your" : "drawn"} inputs`;
  const error = `the largest error is ${real(checked.error)} of the peak value, and the limit ${real(tolerance)}`;
  return `Checked against the source ${how}: ${error}.`;
}

function accuracyText({ sqnr_db, top1_agreement, equal, follows_choice }) {
  return [
    equal === null ? tag(`b.${grade(sqnr_db)}`, decibels(sqnr_db)) : `${percent(equal)} equal`,
    top1_agreement !== null && ` · top-1 agreement ${percent(top1_agreement)}`,
    follows_choice &&
      element("span.tag", { title: "A near tie among scores can change it wholly" }, "follows a choice"),
  ];
}

function showAdvice({ advice }) {
  const rows = advice.map(({ title, text, flags, recipe }) =>
    tag(
      "div.advice",
      tag("div", tag("h3", title), tag("p.muted", prose(text))),
      tag("div", recipe && snippet(recipe), flags && snippet(flags)),
    ),
  );
  fill("advice", rows.length ? tag("div.card", rows) : tag("p.muted", "Nothing in these figures calls for a change."));
}
