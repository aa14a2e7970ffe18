//! Chooses the inputs that each function is checked on.

use std::fmt::Display;

use tensmith_ir::{Effects, Function, Module, Tensor};

use super::{Checkable, compare, draws, session};
use crate::{Arrays, Error, Result};

/// The calls of one function.
pub struct Trial {
    pub function: Function,
    /// The inputs of each call.
    pub inputs: Vec<Vec<Tensor>>,
    /// The source's results for the first call, where choosing the inputs has already found them.
    pub known_results: Option<Vec<Tensor>>,
    /// Whether the inputs are the user's.
    pub is_given: bool,
}

/// A trial for each entry point.
pub fn plan(module: &Module, given: Option<&Arrays>, threads: usize) -> Result<Vec<Checkable<Trial>>> {
    if let Some(arrays) = given {
        let used: Vec<_> =
            module.entry_points().filter_map(|(_, signature)| arrays.names_for(&signature)).flatten().collect();
        let inputs: Vec<_> = module.entry_points().flat_map(|(_, signature)| signature.inputs).collect();
        arrays.require_all_used(&used, &inputs)?;
    }
    let has = |function: Function, effects| {
        module.walk(function.body).into_iter().any(|op| module[op].def().effects == effects)
    };
    let has_state = module.entry_points().any(|(function, _)| has(function, Effects::Writes));
    let mut trials = Vec::new();
    for (function, signature) in module.entry_points() {
        let mut trial = match given.and_then(|arrays| Some((arrays, arrays.names_for(&signature)?))) {
            _ if has(function, Effects::Random) => Err("it draws random numbers".into()),
            _ if has_custom_op(module, function) => Err("it has custom or Flex ops, which only the app can run".into()),
            Some((arrays, names)) => {
                let inputs = samples(module, function, &arrays.typed(&names, module, function)?)?;
                Ok(Trial { function, inputs, known_results: None, is_given: true })
            }
            None => drawn(module, function, threads)?,
        };
        if has_state && let Ok(trial) = &mut trial {
            // A second call shows whether state is carried over.
            trial.inputs.resize(trial.inputs.len().max(2), trial.inputs[0].clone());
            trial.known_results = None;
        }
        trials.push(trial);
    }
    Ok(trials)
}

fn has_custom_op(module: &Module, function: Function) -> bool {
    module.walk(function.body).into_iter().any(|op| module[op].name() == tensmith_ops::CUSTOM.name)
}

/// Why a function is not checked, when it fails on drawn inputs.
pub fn unsuited(cause: impl Display) -> String {
    format!("no drawn inputs suit it ({cause}); give some with `--check-inputs`")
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

/// The first draw whose results are all finite, or else the first with some that are.
fn drawn(module: &Module, function: Function, threads: usize) -> Result<Checkable<Trial>> {
    let (mut fallback, mut failure) = (None, None);
    for inputs in draws(module, function) {
        match session(module, threads, 1)?.run(function, &inputs) {
            Ok(results) => {
                let finite = compare::finite_share(&results);
                let trial = Trial { function, inputs: vec![inputs], known_results: Some(results), is_given: false };
                match finite {
                    1.0 => return Ok(Ok(trial)),
                    0.0 => failure = failure.or(Some("its results are empty or not finite".into())),
                    _ => fallback = fallback.or(Some(trial)),
                }
            }
            Err(cause) => failure = failure.or(Some(cause.to_string())),
        }
    }
    Ok(fallback.ok_or_else(|| unsuited(failure.as_deref().unwrap_or("no sizes that were tried fit its open axes"))))
}
