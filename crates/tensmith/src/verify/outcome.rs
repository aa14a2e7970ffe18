//! What checking a conversion found.

use std::fmt;

use serde::Serialize;

use super::compare::TOLERANCE;

/// How a conversion was checked. It shows as one line for each function.
#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    /// The greatest error that passes, as a share of a tensor's greatest magnitude.
    pub tolerance: f64,
    /// Empty if checking was turned off.
    pub functions: Vec<Checked>,
}

/// One function of a model.
#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    /// The keys of the signatures that it serves.
    pub signatures: Vec<String>,
    /// What came of checking it.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// What came of checking one function.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// It gives the source's results.
    Matched {
        /// The greatest error, as a share of a tensor's greatest magnitude.
        error: f64,
        /// How often it was called.
        calls: usize,
        /// Whether the inputs were the user's.
        given_inputs: bool,
        /// Whether each layer was compared on the source's own values, so that rounding could not build up.
        by_layer: bool,
    },
    /// It cannot be checked.
    Unchecked {
        /// Why not.
        reason: String,
    },
}

impl Verification {
    pub(crate) fn new(functions: Vec<Checked>) -> Self {
        Self { tolerance: TOLERANCE, functions }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |Checked { signatures, outcome }: &Checked| match outcome {
            Outcome::Unchecked { reason } => format!("Not checked: {}: {reason}.", signatures.join(", ")),
            Outcome::Matched { error, calls, given_inputs, by_layer } => format!(
                "Checked {}{} against the source on {} inputs{}: largest error {error:.1e} of the peak value (limit {:.0e}).",
                signatures.join(", "),
                if *by_layer { " layer by layer" } else { "" },
                if *given_inputs { "your" } else { "drawn" },
                if *calls > 1 { format!(", in {calls} calls") } else { String::new() },
                self.tolerance,
            ),
        };
        match &self.functions[..] {
            [] => f.write_str("Not checked: verification is off."),
            functions => f.write_str(&functions.iter().map(line).collect::<Vec<_>>().join("\n")),
        }
    }
}
