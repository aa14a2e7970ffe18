// Builds elements. Strings only ever become text nodes, so no name is read as markup.

const SVG_TAGS = new Set(["svg", "rect", "path", "line", "text", "title"]);
const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `spec` is a tag with its classes, as in `p.muted`. An attribute that is a function listens to that event. */
function element(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  present(children).forEach((child) => made.append(child));
  return made;
}

const tag = (spec, ...children) => element(spec, {}, ...children);
const card = (title, ...children) => tag("div.card", tag("h3", title), children);
const fill = (id, ...children) => byId(id).append(...present(children));

/** Text in which backticks mark code. */
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? tag("code", part) : part));

/** A layer's name, which leads to its node if it has one. */
function layerLink(name, node) {
  if (!node) return element("span.layer", { title: name }, tag("bdi", name));
  const click = (event) => {
    event.preventDefault();
    reveal(node);
  };
  return element("a.layer", { href: "#graph", title: name, click }, tag("bdi", name));
}

/** Asks the graph to show a node. */
const reveal = (node) => document.dispatchEvent(new CustomEvent("reveal", { detail: node }));

/** Puts the first few of `items` into `parent`, and gives a button that adds more. */
function paged(parent, items, render, first) {
  const PAGE = 200;
  let shown = 0;
  const show = (count) => {
    parent.append(...items.slice(shown, (shown += count)).map(render));
    button.hidden = shown >= items.length;
    const left = items.length - shown;
    button.textContent = left > PAGE ? `Show ${PAGE} more of ${whole(left)}` : `Show ${left} more`;
  };
  const button = element("button.more", { click: () => show(PAGE) });
  show(first);
  return button;
}

/** A column has a `title`, a `cell` for each row, and perhaps a `width` and a `kind`, which is its class. */
function table(columns, rows, first = 10) {
  const head = columns.map(({ title, width = "auto", kind = "" }) =>
    element(`th.${kind}`, { style: `width:${width}` }, title),
  );
  const body = tag("tbody");
  const more = paged(
    body,
    rows,
    (row) =>
      tag(
        "tr",
        columns.map(({ cell, kind = "" }) => tag(`td.${kind}`, cell(row))),
      ),
    first,
  );
  return [tag("table", tag("thead", tag("tr", head)), body), more];
}

const bar = (share) => element("div.bar", { style: `width:${100 * share}%` });

/** From pairs of a colour and its meaning. */
const swatches = (pairs) =>
  pairs.map(([color, text]) => tag("span", element("i", { style: `background:${color}` }), text));

/** From pairs of a term and its value. One without a value is left out. */
const facts = (pairs) =>
  tag(
    "dl",
    pairs.filter(([, value]) => value).map(([term, value]) => [tag("dt", term), tag("dd", value)]),
  );

/** Text to paste. Where the clipboard is out of reach, the button at least selects it. */
function snippet(text) {
  const pre = tag("pre", text);
  const click = ({ target }) => {
    getSelection().selectAllChildren(pre);
    navigator.clipboard?.writeText(text).then(
      () => (target.textContent = "Copied"),
      () => (target.textContent = "Selected"),
    );
  };
  return tag("div.snippet", pre, element("button", { click }, "Copy"));
}
