//! Recipes: which layers get which mode, as a TOML file that people edit and that the search writes.

use std::fmt;
use std::str::FromStr;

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

    /// The mode that its rules give an op, if any matches.
    pub(crate) fn ruling(&self, op: &Op) -> Option<Mode> {
        self.rules.iter().rev().find(|rule| rule.matches(op)).map(|rule| rule.mode)
    }

    /// Refuses a rule that matches nothing, and an input that the model lacks.
    pub(crate) fn check(&self, module: &Module) -> Result<(), String> {
        let ops = module.walk(module.body());
        if let Some(at) = self.rules.iter().position(|rule| !ops.iter().any(|&op| rule.matches(&module[op]))) {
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

impl Rule {
    fn matches(&self, op: &Op) -> bool {
        let name = op.name().strip_prefix("tfl.").unwrap_or(op.name());
        self.op.as_ref().is_none_or(|pattern| WildMatch::new_case_insensitive(pattern).matches(name))
            && self.layer.as_ref().is_none_or(|pattern| WildMatch::new(pattern).matches(&op.location().to_string()))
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
