//! Checks a written file against the model as imported, by running both on the same inputs.
//!
//! This catches faults of the optimizer, of legalization and of the writer. Lowering is checked by the tests, against
//! TensorFlow itself.

mod compare;
mod draw;
mod layers;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;

use serde::Serialize;
use tensmith_ir::{Effects, Function, Module, Signature, Tensor, map_file};
use tensmith_runtime::{Options, Reuse, RunError, Session};

use self::compare::TOLERANCE;
pub(crate) use self::draw::draws;
use crate::{Arrays, Check, Error, Result};

/// How a conversion was checked: one outcome for each function, with the signatures that it serves.
#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    /// The greatest error that passes, as a share of a tensor's greatest magnitude.
    pub tolerance: f64,
    /// Empty if checking was turned off.
    pub signatures: Vec<(Vec<String>, Outcome)>,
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
        /// Whether each layer was compared on the source's own values, so that rounding could not build up or flip a choice.
        by_layer: bool,
    },
    /// It cannot be checked.
    Unchecked {
        /// Why not.
        reason: String,
    },
}

/// Something about a function, or why the function cannot be checked.
type Checkable<T> = std::result::Result<T, String>;

/// One function of both models, and the inputs of its calls.
struct Trial {
    source: Function,
    written: Function,
    signature: Signature,
    calls: Vec<Vec<Tensor>>,
    /// The source's results for the first call, from a fresh state, if they are at hand.
    expected: Option<Vec<Tensor>>,
    given_inputs: bool,
}

pub(crate) fn verify(source: Module, written: &Path, check: &Check) -> Result<Verification> {
    let given = match check {
        Check::Skip => return Ok(Verification { tolerance: TOLERANCE, signatures: Vec::new() }),
        Check::Given(arrays) => Some(arrays),
        Check::Drawn => None,
    };
    let module =
        tensmith_tflite::read(map_file(written)?).map_err(|cause| Error::Tflite { path: written.into(), cause })?;
    compare_modules(source, module, given)
}

fn compare_modules(source: Module, written: Module, given: Option<&Arrays>) -> Result<Verification> {
    let has_state =
        source.entry_points().any(|(function, _)| effects(&source, function).any(|effects| effects >= Effects::Writes));
    let mut plans = Vec::new();
    require_all_used(&source, given)?;
    for (function, signature) in source.entry_points() {
        let (twin, _) = crate::model::find_signature(&written, Some(&signature.key))?;
        plans.push((function.signatures(&source), plan(&source, [function, twin], signature, given, has_state)?));
    }
    let trials: Vec<&Trial> = plans.iter().filter_map(|(_, plan)| plan.as_ref().ok()).collect();
    let has_choices = |trial: &&Trial| layers::chooses(&source, trial.source);
    let whole =
        if trials.iter().any(has_choices) { None } else { compare_outputs(&source, &written, &trials, has_state)? };
    let by_layer = whole.is_none();
    let mut errors = whole
        .map_or_else(|| layers::compare(&source, &written, &trials), |errors| Ok(errors.into_iter().map(Ok).collect()))?
        .into_iter();
    let outcome = |plan: Checkable<Trial>| {
        let matched = plan.and_then(|trial| {
            let error = errors.next().expect("each trial has an outcome")?;
            Ok(Outcome::Matched { error, calls: trial.calls.len(), given_inputs: trial.given_inputs, by_layer })
        });
        matched.unwrap_or_else(|reason| Outcome::Unchecked { reason })
    };
    let (signatures, plans): (Vec<_>, Vec<_>) = plans.into_iter().unzip();
    let keys =
        signatures.into_iter().map(|signatures| signatures.into_iter().map(|signature| signature.key.into()).collect());
    Ok(Verification { tolerance: TOLERANCE, signatures: keys.zip(plans.into_iter().map(outcome)).collect() })
}

fn effects(module: &Module, function: Function) -> impl Iterator<Item = Effects> {
    module.walk(function.body).into_iter().map(|op| module[op].def().effects)
}

fn require_all_used(source: &Module, given: Option<&Arrays>) -> Result<()> {
    let Some(arrays) = given else { return Ok(()) };
    let used: Vec<String> =
        source.entry_points().filter_map(|(_, signature)| arrays.names_for(&signature)).flatten().collect();
    let inputs: Vec<_> = source.entry_points().flat_map(|(_, signature)| signature.inputs).collect();
    arrays.require_all_used(&used, &inputs)
}

/// The calls to check a function with, or why there can be none.
fn plan(
    module: &Module,
    [source, written]: [Function; 2],
    signature: Signature,
    given: Option<&Arrays>,
    has_state: bool,
) -> Result<Checkable<Trial>> {
    if effects(module, source).any(|effects| effects == Effects::Random) {
        return Ok(Err("it draws random numbers".into()));
    }
    let given =
        given.and_then(|arrays| Some(arrays.typed(&arrays.names_for(&signature)?, module, source))).transpose()?;
    let (mut calls, expected) = match &given {
        Some(arrays) => (samples(module, source, arrays)?, None),
        None => match first_useful_draw(module, source)? {
            Ok((inputs, outputs)) => (vec![inputs], Some(outputs)),
            Err(cause) => {
                return Ok(Err(format!("no drawn inputs suit it ({cause}); give some with `--check-inputs`")));
            }
        },
    };
    // The second call shows whether state is carried over.
    if has_state && calls.len() == 1 {
        calls.push(calls[0].clone());
    }
    Ok(Ok(Trial { source, written, signature, calls, expected, given_inputs: given.is_some() }))
}

/// The inputs of each call. If every array has one more axis than its input, that axis counts the calls.
fn samples(module: &Module, function: Function, arrays: &[Tensor]) -> Result<Vec<Vec<Tensor>>> {
    let ranks =
        module.arguments(function.body).iter().map(|&input| module.tensor_type(input).map(|ty| ty.shape.rank() + 1));
    if arrays.is_empty() || !ranks.eq(arrays.iter().map(|array| Some(array.shape().len()))) {
        return Ok(vec![arrays.to_vec()]);
    }
    let count = arrays[0].shape()[0];
    if count == 0 || arrays.iter().any(|array| array.shape()[0] != count) {
        return Err(Error::Usage(
            "the arrays to check with must hold the same number of samples, and at least one".into(),
        ));
    }
    let sample =
        |index| arrays.iter().map(|array| array.sliced(0, index, 1, 1).reshaped(&array.shape()[1..])).collect();
    Ok((0..count).map(sample).collect())
}

/// Drawn inputs with the source's results for them. Results that are all finite are preferred, and some must be.
fn first_useful_draw(module: &Module, function: Function) -> Result<Checkable<(Vec<Tensor>, Vec<Tensor>)>> {
    let mut best = Err("no sizes that were tried fit its open axes".to_owned());
    for inputs in draws(module, function) {
        match session(module, 1)?.run(function, &inputs) {
            Ok(outputs) => match compare::finite_share(&outputs) {
                1.0 => return Ok(Ok((inputs, outputs))),
                0.0 => best = best.or(Err("its results are empty or not finite".into())),
                _ => best = best.or(Ok((inputs, outputs))),
            },
            Err(cause) => best = best.or(Err(cause.to_string())),
        }
    }
    Ok(best)
}

fn session(module: &Module, calls: usize) -> std::result::Result<Session, RunError> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Session::new(module.clone(), Options { threads, reuse: if calls > 2 { Reuse::Repeated } else { Reuse::Once } })
}

/// Every call as the index of its trial and its inputs. Trials take turns, since they may share state.
fn in_turn<'t>(trials: &[&'t Trial]) -> Vec<(usize, &'t [Tensor])> {
    let rounds = trials.iter().map(|trial| trial.calls.len()).max().unwrap_or(0);
    let round = |round: usize| {
        trials.iter().enumerate().filter_map(move |(index, trial)| Some((index, &trial.calls.get(round)?[..])))
    };
    (0..rounds).flat_map(round).collect()
}

/// Each trial's greatest error over its outputs, if all are within the tolerance.
fn compare_outputs(source: &Module, written: &Module, trials: &[&Trial], has_state: bool) -> Result<Option<Vec<f64>>> {
    let (calls, mut errors) = (in_turn(trials), vec![0.0; trials.len()]);
    let (mut reference, mut candidate) = (None, session(written, calls.len())?);
    for &(index, inputs) in &calls {
        let trial = trials[index];
        let expected = match (trial.expected.clone().filter(|_| !has_state), &mut reference) {
            (Some(expected), _) => expected,
            (None, Some(reference)) => Session::run(reference, trial.source, inputs)?,
            (None, None) => reference.insert(session(source, calls.len())?).run(trial.source, inputs)?,
        };
        let Ok(found) = candidate.run(trial.written, inputs) else { return Ok(None) };
        let found = expected.iter().zip(&found).map(|(expected, found)| compare::error(expected, found, 0.0));
        match found.collect::<std::result::Result<Vec<f64>, _>>() {
            Ok(found) => errors[index] = found.into_iter().fold(errors[index], f64::max),
            Err(_) => return Ok(None),
        }
    }
    Ok(Some(errors))
}

/// One line for each function.
impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(keys, outcome): &(Vec<String>, Outcome)| match outcome {
            Outcome::Unchecked { reason } => format!("Not checked: {}: {reason}.", keys.join(", ")),
            Outcome::Matched { error, calls, given_inputs, by_layer } => format!(
                "Checked {}{} against the source on {} inputs{}: largest error {error:.1e} of the peak value (limit {:.0e}).",
                keys.join(", "),
                if *by_layer { " layer by layer" } else { "" },
                if *given_inputs { "your" } else { "drawn" },
                if *calls > 1 { format!(", in {calls} calls") } else { String::new() },
                self.tolerance,
            ),
        };
        match &self.signatures[..] {
            [] => f.write_str("Not checked: verification is off."),
            signatures => f.write_str(&signatures.iter().map(line).collect::<Vec<_>>().join("\n")),
        }
    }
}
