//! Checks a written file against the model as imported, by running both on the same inputs.
//!
//! This catches faults of the optimizer, of legalization and of the writer. Lowering is checked by the tests, against
//! TensorFlow itself.

mod accuracy;
mod compare;
mod draw;
mod layers;
mod outcome;
#[cfg(test)]
mod tests;
mod trial;

use tensmith_ir::{Function, Module, Tensor};
use tensmith_runtime::Session;

pub(crate) use self::accuracy::NOISE_DB;
pub(crate) use self::draw::draws;
pub(crate) use self::layers::amplifies_rounding;
pub use self::outcome::{Accuracy, Checked, Inputs, Outcome, Verification};
use self::trial::Trial;
pub(crate) use self::trial::{Given, MAX_TURNS};
use crate::Result;
use crate::model::find_signature;

/// Something about a function, or why the function cannot be checked.
type Checkable<T> = std::result::Result<T, String>;

/// The model as imported, with the calls that a conversion of it must reproduce.
pub(crate) struct Reference {
    source: Module,
    /// One for each entry point.
    trials: Vec<Checkable<Trial>>,
    /// In the order in which they are made.
    calls: Vec<Call>,
}

struct Call {
    /// The index of the entry point.
    entry: usize,
    function: Function,
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
}

impl Reference {
    /// Chooses inputs and runs the source on them, on half of the cores: the conversion goes on meanwhile.
    pub fn prepare(source: Module, given: Option<Given>) -> Result<Self> {
        let threads = cores().div_ceil(2);
        let mut trials = trial::plan(&source, given, threads)?;
        let rounds = trials.iter().flatten().map(|trial| trial.inputs.len()).max().unwrap_or(0);
        let (mut reference, mut calls) = (Session::for_calls(&source, threads, rounds)?, Vec::new());
        // Functions take turns, since they may share state.
        for round in 0..rounds {
            for (entry, slot) in trials.iter_mut().enumerate() {
                let Ok(trial) = slot else { continue };
                let Some(inputs) = trial.inputs.get(round).cloned() else { continue };
                match trial.known_results.get(round).cloned().map_or_else(|| reference.run(trial.function, &inputs), Ok)
                {
                    Ok(expected) if trial.origin != Inputs::Drawn && compare::finite_share(&expected) == 0.0 => {
                        *slot = Err(format!("on sample {round} of your inputs, {}", compare::NOTHING_FINITE));
                    }
                    Ok(expected) => calls.push(Call { entry, function: trial.function, inputs, expected }),
                    Err(cause) if trial.origin != Inputs::Drawn => return Err(cause.into()),
                    Err(cause) => *slot = Err(trial::unsuited(cause)),
                }
            }
        }
        Ok(Self { source, trials, calls })
    }

    /// Makes the same calls of `written`. Its outputs are compared first, and where that does not settle it, its layers.
    pub fn check(&self, written: &Module) -> Result<Verification> {
        let twins = self.twins(written)?;
        let says_little =
            |call: &Call| layers::chooses(&self.source, call.function) || !compare::is_telling(&call.expected);
        let at_outputs = if self.calls.iter().any(says_little) { None } else { self.compare_outputs(written, &twins)? };
        let by_layer = at_outputs.is_none();
        let errors = at_outputs.map_or_else(|| layers::compare(self, written, &twins), Ok)?;

        let outcome = |entry: usize| {
            let given_inputs = self.trials[entry].as_ref()?.origin != Inputs::Drawn;
            let own = self.calls.iter().zip(&errors).filter(|(call, _)| call.entry == entry);
            let own: Vec<f64> = own.map(|(_, error)| error.as_ref().copied()).collect::<std::result::Result<_, _>>()?;
            Ok(Outcome::Matched {
                error: own.iter().copied().fold(0.0, f64::max),
                calls: own.len(),
                given_inputs,
                by_layer,
            })
        };
        Ok(self.verification(outcome))
    }

    /// The entry points of `written`, in the order of the source's.
    fn twins(&self, written: &Module) -> Result<Vec<Function>> {
        self.source.entry_points().map(|(_, signature)| Ok(find_signature(written, Some(&signature.key))?.0)).collect()
    }

    /// From the outcome of each entry point, or why it has none.
    fn verification<'a>(&self, outcome: impl Fn(usize) -> std::result::Result<Outcome, &'a String>) -> Verification {
        let checked = self.source.entry_points().enumerate().map(|(entry, (function, _))| Checked {
            signatures: function.signatures(&self.source).into_iter().map(|signature| signature.key.into()).collect(),
            outcome: outcome(entry).unwrap_or_else(|reason: &String| Outcome::Unchecked { reason: reason.clone() }),
        });
        Verification::new(checked.collect())
    }

    /// Each call's greatest error over its outputs, if all are within the tolerance.
    fn compare_outputs(&self, written: &Module, twins: &[Function]) -> Result<Option<Vec<Checkable<f64>>>> {
        let mut candidate = Session::for_calls(written, cores(), self.calls.len())?;
        let error = |call: &Call| {
            let found = candidate.run(twins[call.entry], &call.inputs).ok()?;
            let mut errors =
                call.expected.iter().zip(&found).map(|(expected, found)| compare::error(expected, found, 0.0));
            errors.try_fold(0.0, |worst, error| Some(error.ok()?.max(worst))).map(Ok)
        };
        Ok(self.calls.iter().map(error).collect())
    }
}

fn cores() -> usize {
    rayon::current_num_threads()
}
