//! Chooses the inputs that each function is checked on.

use std::fmt::Display;

use tensmith_ir::{Effects, Function, Module, OpDef, Role, Tensor};
use tensmith_runtime::Session;

use super::{Checkable, Inputs, compare, draws};
use crate::data::{Feed, Reading};
use crate::{Data, Result};

/// How many turns all of a model's loops may take on drawn inputs, on which they need not end.
pub const MAX_TURNS: u64 = 1 << 16;
/// How many draws a function with branches is checked on, so that more than one side runs.
const DRAWS_WITH_BRANCHES: usize = 3;

/// The calls of one function.
pub struct Trial {
    pub function: Function,
    /// The inputs of each call.
    pub inputs: Vec<Vec<Tensor>>,
    /// The source's results for each call, where choosing the inputs has already found them.
    pub known_results: Vec<Vec<Tensor>>,
    pub origin: Inputs,
}

/// The user's inputs: for each entry point, those of each call. One that has none gets drawn ones.
pub struct Given {
    pub origin: Inputs,
    pub calls: Vec<Vec<Vec<Tensor>>>,
}

impl Given {
    /// All of `data`.
    pub fn all(data: &Data, module: &Module, reading: Reading) -> Result<Self> {
        let feed = data.bind_as(module, reading)?;
        Self::picked(&feed, module, Inputs::Given, |count| (0..count).collect())
    }

    /// The samples that `pick` chooses among so many.
    pub fn picked(feed: &Feed, module: &Module, origin: Inputs, pick: impl Fn(usize) -> Vec<usize>) -> Result<Self> {
        let calls = |entry| pick(feed.count(entry)).into_iter().map(|index| feed.get(entry, index)).collect();
        Ok(Self { origin, calls: (0..module.entry_points().count()).map(calls).collect::<Result<_>>()? })
    }
}

/// A trial for each entry point.
pub fn plan(module: &Module, mut given: Option<Given>, threads: usize) -> Result<Vec<Checkable<Trial>>> {
    let has = |function: Function, is_sought: fn(&OpDef) -> bool| {
        module.walk(function.body).into_iter().any(|op| is_sought(module[op].def()))
    };
    let has_state = module.entry_points().any(|(function, _)| has(function, |def| def.effects == Effects::Writes));
    let mut trials = Vec::new();
    for (entry, (function, _)) in module.entry_points().enumerate() {
        let mut trial = match given.as_mut().filter(|given| !given.calls[entry].is_empty()) {
            _ if has(function, |def| def.effects == Effects::Random) => Err("it draws random numbers".into()),
            _ if has(function, |def| def.name == tensmith_ops::CUSTOM.name) => {
                Err("it has custom or Flex ops, which only the app can run".into())
            }
            Some(Given { origin, calls }) => Ok(Trial {
                function,
                inputs: std::mem::take(&mut calls[entry]),
                known_results: Vec::new(),
                origin: *origin,
            }),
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

/// Up to `wanted` draws whose results are all finite, or else the first with some that are.
fn drawn(module: &Module, function: Function, wanted: usize, threads: usize) -> Result<Checkable<Trial>> {
    if let Some(ty) = super::draw::oversized(module, function) {
        return Ok(Err(format!(
            "with a tensor of {ty} it is too large to run unasked; give inputs with `--check-inputs`"
        )));
    }
    let (mut found, mut fallback, mut failure) = (Vec::new(), None, None);
    for inputs in draws(module, function) {
        let mut session = Session::for_calls(module, threads, 1)?;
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
    Ok(Ok(Trial { function, inputs, known_results, origin: Inputs::Drawn }))
}
