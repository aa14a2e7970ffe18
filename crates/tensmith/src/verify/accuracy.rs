//! Measures how close a quantized model stays to its source.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use tensmith_ir::{DType, Effects, ElementType, Function, Module, Tensor, Value};
use tensmith_runtime::Session;

use super::layers::is_choice;
use super::{Accuracy, Call, Inputs, Outcome, Reference, Verification, cores};
use crate::arrays::as_stored;
use crate::{Fidelity, Result};

/// Results with less SQNR than this are noise.
pub const NOISE_DB: f64 = 10.0;

impl Reference {
    /// Makes the same calls of a quantized model, and measures each output.
    pub fn measure(&self, quantized: &Module) -> Result<Verification> {
        self.measure_results(quantized, &self.results_of(quantized, &self.twins(quantized)?)?)
    }

    /// The same, from what a model has given in each call.
    pub fn measure_results(&self, quantized: &Module, found: &[Vec<Tensor>]) -> Result<Verification> {
        let (twins, entries) = (self.twins(quantized)?, Vec::from_iter(self.source.entry_points()));
        Ok(self.verification(|entry| {
            let ((function, signature), trial) = (&entries[entry], self.trials[entry].as_ref()?);
            let calls = Vec::from_iter(self.calls.iter().zip(found).filter(|(call, _)| call.entry == entry));
            let chosen = chosen_values(&self.source, *function);
            let ends = self.source.yielded(function.body).iter().zip(quantized.yielded(twins[entry].body));
            let accuracy = |(at, (&value, &twin)): (usize, (&Value, &Value))| {
                let pairs = calls.iter().map(|(call, found)| (&call.expected[at], &found[at]));
                let elements = [self.source.element_type(value), quantized.element_type(twin)];
                let accuracy = accuracy(signature.outputs[at].to_string(), pairs, elements, chosen.contains(&value));
                Accuracy {
                    top1_agreement: accuracy.top1_agreement.filter(|_| is_scores(&self.source, value)),
                    ..accuracy
                }
            };
            Ok(Outcome::Measured {
                outputs: ends.enumerate().map(accuracy).collect(),
                calls: calls.len(),
                inputs: trial.origin,
            })
        }))
    }

    /// The calls of the signatures that have the user's inputs, by their entry points.
    pub fn own_calls(&self) -> Vec<(usize, Vec<Tensor>)> {
        let is_own = |call: &&Call| self.trials[call.entry].as_ref().is_ok_and(|trial| trial.origin != Inputs::Drawn);
        self.calls.iter().filter(is_own).map(|call| (call.entry, call.inputs.clone())).collect()
    }

    /// All calls, drawn ones too.
    pub fn calls(&self) -> Vec<(usize, Vec<Tensor>)> {
        self.calls.iter().map(|call| (call.entry, call.inputs.clone())).collect()
    }

    pub fn source(&self) -> &Module {
        &self.source
    }

    /// Each core makes some of the calls, unless they share state.
    fn results_of(&self, quantized: &Module, twins: &[Function]) -> Result<Vec<Vec<Tensor>>> {
        let has_state =
            quantized.walk(quantized.body()).iter().any(|&op| quantized[op].def().effects == Effects::Writes);
        let workers = if has_state { 1 } else { cores().min(self.calls.len()).max(1) };
        let first = Session::for_calls(quantized, cores() / workers, self.calls.len())?;
        let sessions = Vec::from_iter((0..workers).map(|_| first.fork()));
        let run = |(mut session, calls): (Session, &[Call])| {
            let run = |call: &Call| {
                let twin = twins[call.entry];
                Ok(session.run(twin, &as_stored(quantized, twin, &call.inputs)?)?)
            };
            calls.iter().map(run).collect::<Result<Vec<_>>>()
        };
        let shares = self.calls.par_chunks(self.calls.len().div_ceil(workers).max(1));
        Ok(sessions.into_par_iter().zip(shares).map(run).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn accuracy<'t>(
    name: String,
    pairs: impl Iterator<Item = (&'t Tensor, &'t Tensor)>,
    [source, quantized]: [&ElementType; 2],
    follows_choice: bool,
) -> Accuracy {
    let blank = Accuracy { name, sqnr_db: None, top1_agreement: None, equal: None, follows_choice };
    if source.plain().is_none_or(|dtype| dtype.is_float() || dtype.is_complex()) {
        let mut fidelity = Fidelity::default();
        pairs.for_each(|(expected, found)| fidelity.add((expected, source), (found, quantized)));
        return Accuracy { sqnr_db: Some(fidelity.sqnr()), top1_agreement: fidelity.top1(), ..blank };
    }
    let (mut equal, mut all) = (0, 0);
    for (expected, found) in pairs {
        equal += count_equal(expected, found);
        all += expected.count();
    }
    Accuracy { equal: Some(if all == 0 { 1.0 } else { equal as f64 / all as f64 }), ..blank }
}

/// In how many places two tensors have the same element.
pub fn count_equal(a: &Tensor, b: &Tensor) -> usize {
    fn count<T: PartialEq>(a: impl IntoIterator<Item = T>, b: impl IntoIterator<Item = T>) -> usize {
        a.into_iter().zip(b).filter(|(a, b)| a == b).count()
    }
    match a.dtype() {
        dtype if (dtype, a.shape()) != (b.dtype(), b.shape()) => 0,
        DType::String => count(a.strings(), b.strings()),
        dtype => count(a.bytes().chunks(dtype.width()), b.bytes().chunks(dtype.width())),
    }
}

/// Whether a value is made as class scores are. An embedding is usually normalized last.
fn is_scores(module: &Module, value: Value) -> bool {
    let Some(op) = module.producer(value).map(|op| &module[op]) else { return false };
    match op.name().trim_start_matches("tfl.") {
        "reshape" | "squeeze" => is_scores(module, op.operands()[0]),
        name => !["div", "l2_normalization", "mul"].contains(&name),
    }
}

/// The values that come of a choice among scores.
fn chosen_values(module: &Module, function: Function) -> FxHashSet<Value> {
    let mut chosen = FxHashSet::default();
    for op in module.ops(function.body) {
        let mut inner = module[op].regions().iter().flat_map(|&region| module.walk(region)).chain([op]);
        if inner.any(|op| is_choice(module, op) || module[op].operands().iter().any(|value| chosen.contains(value))) {
            chosen.extend(module[op].results());
        }
    }
    chosen
}

impl Verification {
    /// Of the `wanted` outputs, the one with the least SQNR on the user's own inputs, between its signature and
    /// that SQNR. An output that follows a choice counts only where its signature has no other.
    pub(crate) fn worst(&self, wanted: impl Fn(&Accuracy) -> bool) -> Option<(&str, &Accuracy, f64)> {
        let own = self.functions.iter().filter_map(|checked| match &checked.outcome {
            Outcome::Measured { outputs, inputs, .. } if *inputs != Inputs::Drawn => {
                Some((&checked.signatures[0], outputs))
            }
            _ => None,
        });
        let figures = own.flat_map(|(key, outputs)| {
            let has_direct = outputs.iter().any(|output| output.sqnr_db.is_some() && !output.follows_choice);
            let counted = outputs.iter().filter(move |output| !has_direct || !output.follows_choice);
            // Where a tenth of the elements differ, that counts as 10 dB.
            let of_share = |equal: f64| (-10.0 * (1.0 - equal).log10()).min(Fidelity::EXACT);
            counted
                .filter_map(move |output| Some((key.as_str(), output, output.sqnr_db.or(output.equal.map(of_share))?)))
        });
        figures.filter(|(_, output, _)| wanted(output)).min_by(|a, b| a.2.total_cmp(&b.2))
    }
}
