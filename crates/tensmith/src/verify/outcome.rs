//! What checking a conversion found.

use std::fmt;

use serde::Serialize;

use super::compare::TOLERANCE;
use crate::Fidelity;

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
    /// It is quantized, and this close to the source.
    Measured {
        /// One for each output.
        outputs: Vec<Accuracy>,
        /// How often it was called.
        calls: usize,
        /// On what.
        inputs: Inputs,
    },
    /// It cannot be checked.
    Unchecked {
        /// Why not.
        reason: String,
    },
}

/// Where the inputs of a check came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    /// They were drawn to fit the model.
    Drawn,
    /// They were given for the check.
    Given,
    /// They are some of the calibration samples.
    Calibration,
    /// They were set aside from the calibration samples.
    SetAside,
}

/// How close one output of a quantized model is to the float model's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Accuracy {
    /// The output's name.
    pub name: String,
    /// The signal's energy over the error's, in dB, if the output is real numbers.
    pub sqnr_db: Option<f64>,
    /// The share of the samples with the same greatest score, if the output is a vector for each.
    pub top1_agreement: Option<f64>,
    /// The share of the elements that are equal, if the output is not real numbers.
    pub equal: Option<f64>,
    /// Whether it comes of a choice among scores, such as an argmax, so that a near tie can change it wholly.
    pub follows_choice: bool,
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = [
            self.sqnr_db.map(|db| if db < Fidelity::EXACT { format!("SQNR {db:.1} dB") } else { "exact".into() }),
            self.top1_agreement.map(|share| format!("top-1 agreement {:.0}%", 100.0 * share)),
            self.equal.map(|share| format!("{:.0}% equal", 100.0 * share)),
        ];
        write!(f, "{}: {}", self.name, Vec::from_iter(figures.into_iter().flatten()).join(", "))
    }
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
            Outcome::Measured { outputs, calls, inputs } => format!(
                "Accuracy of {} against the float model, on {}:{}",
                signatures.join(", "),
                match inputs {
                    Inputs::Drawn => "drawn inputs, which may say little of real ones".into(),
                    Inputs::Given => format!("your inputs, in {calls} calls"),
                    Inputs::Calibration => format!("{calls} of the calibration samples"),
                    Inputs::SetAside => format!("{calls} of the samples, set aside from calibration"),
                },
                outputs.iter().map(|output| format!("\n  {output}")).collect::<String>(),
            ),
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
