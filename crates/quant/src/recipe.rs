//! Recipes: which layers get which mode, as a TOML file that people edit and that the search writes.

use std::fmt;
use std::str::FromStr;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tensmith_ir::{Module, Op};
use wildmatch::WildMatch;

use crate::Mode;

/// The version of the format that is written, and the latest that is read.
const VERSION: u32 = 1;

/// The mode of each layer of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    /// The mode of the layers that no rule matches.
    pub mode: Mode,
    /// The float inputs that are quantized. The ops that read any other stay in float. With no list, all are.
    pub inputs: Option<Vec<String>>,
    /// Of the rules that match a layer, the last counts.
    pub rules: Vec<Rule>,
}

/// A mode for the ops that match all that is given. In a pattern, `*` is any text and `?` any one character.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A pattern for the layer's whole name.
    pub layer: Option<String>,
    /// A pattern for LiteRT's name of the op, such as `conv_2d`, in either case.
    pub op: Option<String>,
    /// What they get.
    pub mode: Mode,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    mode: Mode,
    inputs: Option<Vec<String>>,
    #[serde(default, rename = "rule", skip_serializing_if = "Vec::is_empty")]
    rules: Vec<Rule>,
}

impl Recipe {
    /// Every mode that it names.
    pub fn modes(&self) -> impl Iterator<Item = Mode> {
        self.rules.iter().map(|rule| rule.mode).chain([self.mode])
    }

    /// The mode that its rules give each of some ops, if any matches.
    pub(crate) fn rulings<'m>(&self, ops: impl IntoIterator<Item = &'m Op>) -> Vec<Option<Mode>> {
        let patterns = Patterns::new(&self.rules);
        ops.into_iter().map(|op| Some(self.rules[patterns.matching(op).max()?].mode)).collect()
    }

    /// Refuses a rule that matches nothing, and an input that the model lacks.
    pub(crate) fn check(&self, module: &Module) -> Result<(), String> {
        let (patterns, ops) = (Patterns::new(&self.rules), module.walk(module.body()));
        let used = FxHashSet::from_iter(ops.into_iter().flat_map(|op| patterns.matching(&module[op])));
        if let Some(at) = (0..self.rules.len()).find(|at| !used.contains(at)) {
            let Rule { layer, op, .. } = &self.rules[at];
            return Err(format!(
                "rule {} of the recipe (layer `{}`, op `{}`) matches nothing; a pattern must match a whole name, \
                 and `tensmith compare` lists the names",
                at + 1,
                layer.as_deref().unwrap_or("*"),
                op.as_deref().unwrap_or("*"),
            ));
        }
        let known: Vec<_> = module.entry_points().flat_map(|(_, signature)| signature.inputs).collect();
        match self.inputs.iter().flatten().find(|name| !known.iter().any(|input| input == *name)) {
            Some(name) => {
                Err(format!("the recipe names the input `{name}`, but the model has `{}`", known.join("`, `")))
            }
            None => Ok(()),
        }
    }
}

impl From<Mode> for Recipe {
    fn from(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }
}

/// Rules made ready to match. A search writes one for each layer, so those that name just one are looked up.
#[derive(Default)]
struct Patterns<'r> {
    by_layer: FxHashMap<&'r str, Vec<usize>>,
    others: Vec<(usize, WildMatch)>,
    /// For each rule.
    of_ops: Vec<WildMatch>,
}

impl<'r> Patterns<'r> {
    fn new(rules: &'r [Rule]) -> Self {
        let mut patterns = Self::default();
        for (at, Rule { layer, op, .. }) in rules.iter().enumerate() {
            patterns.of_ops.push(WildMatch::new_case_insensitive(op.as_deref().unwrap_or("*")));
            match layer.as_deref().unwrap_or("*") {
                pattern if pattern.contains(['*', '?']) => patterns.others.push((at, WildMatch::new(pattern))),
                name => patterns.by_layer.entry(name).or_default().push(at),
            }
        }
        patterns
    }

    /// The places of the rules that match an op, in no order.
    fn matching(&self, op: &Op) -> impl Iterator<Item = usize> {
        let (layer, name) = (op.location().to_string(), op.name().strip_prefix("tfl.").unwrap_or(op.name()));
        let named = self.by_layer.get(layer.as_str()).into_iter().flatten().copied();
        let others = self.others.iter().filter(move |(_, pattern)| pattern.matches(&layer)).map(|&(at, _)| at);
        named.chain(others).filter(move |&at| self.of_ops[at].matches(name))
    }
}

impl FromStr for Recipe {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let File { mode, inputs, rules, .. } = tensmith_target::from_versioned_toml(text, "recipe", VERSION)?;
        Ok(Self { mode, inputs, rules })
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, inputs, rules } = self.clone();
        f.write_str(&toml::to_string(&File { version: VERSION, mode, inputs, rules }).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use tensmith_ir::{Location, NewOp, OpName, Position};

    use super::*;

    #[test]
    fn the_last_rule_counts_among_names_and_patterns() {
        let rule = |layer: Option<&str>, op: Option<&str>, mode| Rule {
            layer: layer.map(Into::into),
            op: op.map(Into::into),
            mode,
        };
        let rules = vec![
            rule(Some("a1"), None, Mode::Int8),
            rule(Some("a?"), None, Mode::F16),
            rule(Some("a2"), Some("ADD"), Mode::Int4),
            rule(None, Some("t*"), Mode::Int16),
        ];
        let mut module = Module::default();
        let ops = [("a1", "tfl.add"), ("a2", "tfl.add"), ("a2", "tfl.mul"), ("a2", "tfl.tanh"), ("a12", "tfl.add")]
            .map(|(layer, op)| {
                module.insert(
                    Position::End(module.body()),
                    NewOp::new(OpName::resolve(op, &[])).at(Location::named(layer)),
                )
            });
        let found = Recipe { rules, ..Recipe::default() }.rulings(ops.map(|op| &module[op]));
        assert_eq!(found, [Some(Mode::F16), Some(Mode::Int4), Some(Mode::F16), Some(Mode::Int16), None]);
    }
}
