//! Puts the page's markup, style, scripts and data into one file.

use super::Contents;

const MARKUP: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
/// They share one scope, and the last starts the page.
const SCRIPTS: &[&str] = &[
    include_str!("assets/format.js"),
    include_str!("assets/widgets.js"),
    include_str!("assets/colors.js"),
    include_str!("assets/summary.js"),
    include_str!("assets/costs.js"),
    include_str!("assets/errors.js"),
    include_str!("assets/changes.js"),
    include_str!("assets/layout.js"),
    include_str!("assets/canvas.js"),
    include_str!("assets/details.js"),
    include_str!("assets/explorer.js"),
    include_str!("assets/main.js"),
];

pub fn render(contents: &Contents) -> String {
    // With no `<`, no name can end the element that holds it. The data goes in last, so no name is taken for a slot.
    let data = serde_json::to_string(contents).expect("all keys are strings").replace('<', "\\u003c");
    MARKUP.replace("/*STYLE*/", STYLE).replace("/*SCRIPTS*/", &SCRIPTS.join("\n")).replace("/*DATA*/", &data)
}
