//! Chooses the inputs that each function is checked on.

use std::fmt::Display;

use tensmith_ir::{Dim, Effects, Function, Module, OpDef, Role, Signature, Tensor, TensorType};

use super::{Checkable, compare, draws, session};
use crate::{Arrays, Error, Result};

/// How many turns all of a model's loops may take on drawn inputs, on which they need not end.
const MAX_TURNS: u64 = 1 << 16;
/// How many draws a function with branches is checked on, so that more than one side runs.
const DRAWS_WITH_BRANCHES: usize = 3;

/// The calls of one function.
pub struct Trial {
    pub function: Function,
    /// The inputs of each call.
    pub inputs: Vec<Vec<Tensor>>,
    /// The source's results for each call, where choosing the inputs has already found them.
    pub known_results: Vec<Vec<Tensor>>,
    /// Whether the inputs are the user's.
    pub is_given: bool,
}

/// A trial for each entry point.
pub fn plan(module: &Module, given: Option<&Arrays>, threads: usize) -> Result<Vec<Checkable<Trial>>> {
    let has = |function: Function, is_sought: fn(&OpDef) -> bool| {
        module.walk(function.body).into_iter().any(|op| is_sought(module[op].def()))
    };
    let has_state = module.entry_points().any(|(function, _)| has(function, |def| def.effects == Effects::Writes));
    let mut trials = Vec::new();
    for ((function, _), given) in module.entry_points().zip(distribute(module, given)?) {
        let mut trial = match given {
            _ if has(function, |def| def.effects == Effects::Random) => Err("it draws random numbers".into()),
            _ if has(function, |def| def.name == tensmith_ops::CUSTOM.name) => {
                Err("it has custom or Flex ops, which only the app can run".into())
            }
            Some(inputs) => Ok(Trial { function, inputs, known_results: Vec::new(), is_given: true }),
            None => drawn(
                module,
                function,
                if has(function, |def| def.role == Role::Branch) { DRAWS_WITH_BRANCHES } else { 1 },
                threads,
            )?,
        };
        if has_state && let Ok(trial) = &mut trial {
            // A second call shows whether state is carried over.
            trial.inputs.resize(trial.inputs.len().max(2), trial.inputs[0].clone());
            trial.known_results.clear();
        }
        trials.push(trial);
    }
    Ok(trials)
}

/// Why a function is not checked, when it fails on drawn inputs.
pub fn unsuited(cause: impl Display) -> String {
    format!("no drawn inputs suit it ({cause}); give some with `--check-inputs`")
}

/// The inputs of some calls.
type Samples = Vec<Vec<Tensor>>;

/// For each entry point, the samples that the user's arrays hold for it. Every array must serve some entry point.
fn distribute(module: &Module, given: Option<&Arrays>) -> Result<Vec<Option<Samples>>> {
    let Some(arrays) = given else { return Ok(module.entry_points().map(|_| None).collect()) };
    let (mut used, mut misfit) = (Vec::new(), None);
    let feed = |(function, signature): (Function, Signature)| {
        let names = arrays.names_for(&signature)?;
        let fed = arrays.typed(&names, module, function).and_then(|typed| samples(module, function, &names, &typed));
        fed.inspect(|_| used.extend(names)).map_err(|error| misfit = Some(error)).ok()
    };
    let samples = module.entry_points().map(feed).collect();
    let inputs: Vec<_> = module.entry_points().flat_map(|(_, signature)| signature.inputs).collect();
    arrays.require_all_used(&used, &inputs).map_err(|unused| misfit.unwrap_or(unused))?;
    Ok(samples)
}

/// The arrays as one call. Or their first axis counts calls, if it is one too many, or if the model fixes it at 1.
fn samples(module: &Module, function: Function, names: &[String], arrays: &[Tensor]) -> Result<Samples> {
    let types: Vec<_> = module.arguments(function.body).iter().filter_map(|&input| module.tensor_type(input)).collect();
    let misfit = |call: &[Tensor]| {
        types.iter().zip(call).position(|(ty, array)| ty.shape.unify(&array.shape().into()).is_none())
    };
    let Some(at) = misfit(arrays) else { return Ok(vec![arrays.to_vec()]) };
    let count = arrays[0]
        .shape()
        .first()
        .copied()
        .filter(|count| arrays.iter().all(|array| array.shape().first() == Some(count)));
    let sample = |index| {
        let row = |(array, ty): (&Tensor, &&TensorType)| match array.sliced(0, index, 1, 1) {
            row if ty.shape.rank() == row.shape().len() && ty.shape[0] == Dim::Fixed(1) => row,
            row => row.reshaped(&array.shape()[1..]),
        };
        arrays.iter().zip(&types).map(row).collect()
    };
    let samples: Samples = (0..count.unwrap_or(0)).map(sample).collect();
    if samples.first().is_some_and(|first| misfit(first).is_none()) {
        return Ok(samples);
    }
    Err(Error::Usage(format!(
        "array `{}` is {}, which is neither its input, {}, nor samples of that",
        names[at],
        arrays[at].ty(),
        types[at]
    )))
}

/// Up to `wanted` draws whose results are all finite, or else the first with some that are.
fn drawn(module: &Module, function: Function, wanted: usize, threads: usize) -> Result<Checkable<Trial>> {
    let (mut found, mut fallback, mut failure) = (Vec::new(), None, None);
    for inputs in draws(module, function) {
        let mut session = session(module, threads, 1)?;
        session.limit_turns(MAX_TURNS);
        match session.run(function, &inputs).map(|results| (compare::finite_share(&results), results)) {
            Ok((1.0, results)) => found.push((inputs, results)),
            Ok((0.0, _)) => failure = failure.or(Some(compare::NOTHING_FINITE.into())),
            Ok((_, results)) => fallback = fallback.or(Some((inputs, results))),
            Err(cause) => failure = failure.or(Some(cause.to_string())),
        }
        if found.len() == wanted {
            break;
        }
    }
    found.extend(fallback.filter(|_| found.is_empty()));
    if found.is_empty() {
        return Ok(Err(unsuited(failure.as_deref().unwrap_or("no sizes that were tried fit its open axes"))));
    }
    let (inputs, known_results) = found.into_iter().unzip();
    Ok(Ok(Trial { function, inputs, known_results, is_given: false }))
}
