//! Passes and their options, as MLIR spells them: `builtin.module(inline,func.func(name{option=true other}))`.

use crate::error::quoted;
use crate::{Error, Result};

/// The ops that a pipeline may be nested in. Every pass here runs on the whole module, and so on each function.
const ANCHORS: [&str; 3] = ["builtin.module", "func.func", "any"];

/// One pass that is asked for.
pub struct Request<'a> {
    pub name: &'a str,
    options: &'a str,
}

/// The passes of a pipeline, in order.
pub fn requests(pipeline: &str) -> Result<Vec<Request<'_>>> {
    let mistake = |cause: &str| Error::Usage(format!("the pipeline `{pipeline}` {cause}"));
    let (mut requests, mut rest, mut depth) = (Vec::new(), pipeline, 0usize);
    while !rest.is_empty() {
        let (name, after) = rest.split_at(rest.find(['(', ')', '{', ',']).unwrap_or(rest.len()));
        let (name, (mark, after)) = (name.trim(), after.split_at(after.len().min(1)));
        let mut options = "";
        rest = after;
        match mark {
            "(" if ANCHORS.contains(&name) => depth += 1,
            "(" => return Err(mistake(&format!("nests passes in `{name}`; they can be in {}", quoted(ANCHORS)))),
            ")" => depth = depth.checked_sub(1).ok_or_else(|| mistake("has a `)` too many"))?,
            "{" if name.is_empty() => return Err(mistake("has options without a pass")),
            "{" => (options, rest) = after.split_once('}').ok_or_else(|| mistake("lacks a `}`"))?,
            _ => {}
        }
        requests.extend((mark != "(" && !name.is_empty()).then_some(Request { name, options }));
    }
    if depth == 0 { Ok(requests) } else { Err(mistake("lacks a `)`")) }
}

impl Request<'_> {
    /// Whether each of the pass's options is on.
    pub fn switches(&self, known: &[&str]) -> Result<Vec<bool>> {
        let (pass, mut on) = (self.name, vec![false; known.len()]);
        for given in self.options.split_whitespace() {
            let (option, value) = given.split_once('=').unwrap_or((given, "true"));
            let place = known
                .iter()
                .position(|known| *known == option)
                .ok_or_else(|| Error::Usage(format!("`{pass}` has no option `{option}`; it has {}", quoted(known))))?;
            on[place] = match value.to_ascii_lowercase().as_str() {
                "true" | "1" => true,
                "false" | "0" => false,
                _ => return Err(Error::Usage(format!("`{option}` of `{pass}` is true or false, and not `{value}`"))),
            };
        }
        Ok(on)
    }
}
