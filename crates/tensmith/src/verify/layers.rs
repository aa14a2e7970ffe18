//! Compares two models layer by layer.
//!
//! Wherever the written model comes within the tolerance of the source's tensor of the same name, it goes on with the
//! source's. So rounding can neither build up nor flip an argmax, and what is left over is a real difference.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Attribute, DType, Function, Location, Module, OpId, Tensor, Value};
use tensmith_ops::{ArgReduce, Detect, Suppress, TopK};
use tensmith_runtime::{RunError, Session};

use super::{Call, Checkable, Reference, compare, cores};
use crate::{Error, Result};

/// A layer's result may be far smaller than its operands, by cancellation, and yet carry their rounding. So its
/// magnitude counts as at least this share of theirs.
const CANCELLATION: f64 = 1e-2;
/// How far floats are moved to see whether a model amplifies rounding.
const NUDGE: f32 = 1e-6;

/// Whether a function makes choices whose results say little about the numbers ahead of them.
pub fn chooses(module: &Module, function: Function) -> bool {
    module.ops(function.body).any(|op| is_choice(module, op))
}

pub fn is_choice(module: &Module, op: OpId) -> bool {
    module.is::<ArgReduce>(op) || module.is::<TopK>(op) || module.is::<Suppress>(op) || module.is::<Detect>(op)
}

/// Each call's greatest error in any layer, or why it has none. `twins` are the written model's entry points.
pub fn compare(reference: &Reference, written: &Module, twins: &[Function]) -> Result<Vec<Checkable<f64>>> {
    let Reference { source, calls, .. } = reference;
    let (mut original, mut candidate) =
        (Session::for_calls(source, cores(), calls.len())?, Session::for_calls(written, cores(), calls.len())?);
    let compare = |&Call { entry, function, ref inputs, .. }: &Call| {
        let pairs = Pairs::of(source, function, written, twins[entry]);
        let expected = Trace::of(&mut original, source, function, inputs, &pairs)?;
        match follow(&expected, &pairs, &mut candidate, written, twins[entry], inputs) {
            Ok(error) => Ok(Ok(error)),
            Err(Difference { layer, is_nested: true, .. }) if amplifies_rounding(source, function, inputs)? => {
                Ok(Err(format!("the results of {layer} change with rounding alone")))
            }
            Err(Difference { layer, cause, .. }) => {
                let signature = function.signature(source).map(|signature| signature.key.into()).unwrap_or_default();
                Err(Error::Mismatch { signature, layer: layer.to_string(), cause })
            }
        }
    };
    calls.iter().map(compare).collect()
}

/// A result of the last op that has some location.
type Name<'m> = (&'m Location, usize);

fn names(module: &Module, function: Function) -> FxHashMap<Name<'_>, Value> {
    let results = |op: OpId| {
        module[op].results().iter().enumerate().map(move |(index, &value)| ((module[op].location(), index), value))
    };
    module.ops(function.body).flat_map(results).collect()
}

/// One run of the source.
struct Trace<'m> {
    module: &'m Module,
    function: Function,
    /// Those that the written model has too.
    tensors: FxHashMap<Value, Tensor>,
    /// Of what those are computed from.
    peaks: FxHashMap<Value, f64>,
    outputs: Vec<Tensor>,
}

impl<'m> Trace<'m> {
    fn of(
        session: &mut Session,
        module: &'m Module,
        function: Function,
        inputs: &[Tensor],
        pairs: &Pairs,
    ) -> Result<Self> {
        let kept = FxHashSet::from_iter(pairs.twins.values().copied());
        let makers = kept.iter().filter_map(|&value| module.producer(value));
        let operands = FxHashSet::from_iter(makers.flat_map(|op| module[op].operands()).copied());
        let (mut tensors, mut peaks) = (FxHashMap::default(), FxHashMap::default());
        let mut note = |value, tensor: &Tensor| {
            tensors.extend(kept.contains(&value).then(|| (value, tensor.clone())));
            peaks.extend(operands.contains(&value).then(|| (value, compare::peak(tensor))));
            None
        };
        module.arguments(function.body).iter().zip(inputs).for_each(|(&value, input)| _ = note(value, input));
        let outputs = session.run_observed(function, inputs, &mut note)?;
        Ok(Self { module, function, tensors, peaks, outputs })
    }

    fn error(&self, value: Value, expected: &Tensor, found: &Tensor) -> std::result::Result<f64, String> {
        compare::error(expected, found, 0.0).or_else(|_| {
            let operands = self.module.producer(value).map_or(&[][..], |op| self.module[op].operands());
            let peaks = operands.iter().filter_map(|operand| self.peaks.get(operand)).copied();
            compare::error(expected, found, CANCELLATION * peaks.fold(0.0, f64::max))
        })
    }
}

struct Difference {
    layer: Location,
    cause: String,
    /// Whether the layer is a branch or a loop, whose inside is not followed.
    is_nested: bool,
}

/// Runs the written model along a trace, and gives the greatest error on the way.
fn follow(
    trace: &Trace,
    Pairs { twins, required }: &Pairs,
    session: &mut Session,
    module: &Module,
    function: Function,
    inputs: &[Tensor],
) -> std::result::Result<f64, Difference> {
    let (mut worst, mut differing) = (0.0f64, FxHashMap::default());
    let outputs = session.run_observed(function, inputs, &mut |value, found| {
        let (twin, expected) = twins.get(&value).and_then(|twin| trace.tensors.get_key_value(twin))?;
        let error =
            trace.error(*twin, expected, found).map_err(|cause| differing.insert(value, (*twin, cause))).ok()?;
        worst = worst.max(error);
        Some(expected.clone())
    });
    let outputs = outputs.map_err(|error| match error {
        RunError::Op(fault) => {
            Difference { layer: fault.location, cause: format!("it does not run: {}", fault.cause), is_nested: false }
        }
        other => Difference { layer: Location::Unknown, cause: other.to_string(), is_nested: false },
    })?;
    let ends = module.yielded(function.body).iter().zip(trace.module.yielded(trace.function.body));
    for ((&value, &twin), (expected, found)) in ends.zip(trace.outputs.iter().zip(&outputs)) {
        match trace.error(twin, expected, found) {
            Ok(error) => worst = worst.max(error),
            Err(cause) => drop(differing.insert(value, (twin, cause))),
        }
    }
    let Some(&last) = required.iter().find(|value| differing.contains_key(value)) else { return Ok(worst) };
    let first = first_on_the_way(module, last, |value| match differing.contains_key(&value) {
        true => Some(false),
        false => twins.get(&value).filter(|twin| trace.tensors.contains_key(twin)).map(|_| true),
    });
    let (twin, cause) = differing.remove(&first).expect("it differs");
    let op = trace.module.producer(twin).map(|op| &trace.module[op]);
    let is_nested = op.is_some_and(|op| !op.regions().is_empty());
    Err(Difference { layer: op.map(|op| op.location().clone()).unwrap_or_default(), cause, is_nested })
}

struct Pairs {
    /// The source's value for each of the written model's that has one.
    twins: FxHashMap<Value, Value>,
    /// Those that must agree: the outputs, and what choices are made among. Other names may agree by chance, as when a
    /// rewrite leaves only a part of a layer.
    required: Vec<Value>,
}

impl Pairs {
    fn of(source: &Module, original: Function, module: &Module, function: Function) -> Self {
        let known = names(source, original);
        let named = names(module, function).into_iter().filter(|((location, _), _)| location.name().is_some());
        let mut twins: FxHashMap<Value, Value> =
            named.filter_map(|(name, value)| Some((value, *known.get(&name)?))).collect();
        twins.extend(module.yielded(function.body).iter().zip(source.yielded(original.body)));
        let mut required = Vec::new();
        for op in module.ops(function.body).filter(|&op| is_choice(module, op)) {
            let twin = module[op].results().iter().find_map(|result| source.producer(*twins.get(result)?));
            let (among, twin) =
                (module[op].operands()[0], twin.filter(|&twin| source[twin].name() == module[op].name()));
            let is_alike = |twin: &Value| source.ty(*twin).element() == module.ty(among).element();
            if let Some(twin) = twin.map(|twin| source[twin].operands()[0]).filter(is_alike) {
                twins.insert(among, twin);
                required.push(among);
            }
        }
        required.extend(module.yielded(function.body));
        Self { twins, required }
    }
}

/// The earliest differing value that `last` is computed from without passing one that agrees.
fn first_on_the_way(module: &Module, last: Value, agrees: impl Fn(Value) -> Option<bool>) -> Value {
    let (mut pending, mut seen, mut first) = (vec![last], FxHashSet::default(), last);
    while let Some(value) = pending.pop() {
        match agrees(value) {
            Some(true) => continue,
            Some(false) => first = first.min(value),
            None => {}
        }
        let operands = module.producer(value).map_or(&[][..], |op| module[op].operands());
        pending.extend(operands.iter().filter(|&&operand| seen.insert(operand)));
    }
    first
}

/// Whether the source's own results leave the tolerance when its floats move by a rounding error, up or down.
pub fn amplifies_rounding(module: &Module, function: Function, inputs: &[Tensor]) -> Result<bool> {
    let results = |factor: f32| {
        let nudge = |tensor: &Tensor| {
            if tensor.dtype() == DType::F32 { tensor.scaled(&Tensor::scalar(factor)) } else { tensor.clone() }
        };
        let mut nudged = module.clone();
        for op in module.walk(function.body) {
            if let Some(value) = module[op].results().first().and_then(|&result| module.constant(result)) {
                nudged.attributes_mut(op).set("value", Attribute::Dense(nudge(value)));
            }
        }
        Session::for_calls(&nudged, cores(), 1)?.run(function, &inputs.iter().map(nudge).collect::<Vec<_>>())
    };
    let before = results(1.0)?;
    let differs = |after: Vec<Tensor>| {
        before.iter().zip(&after).any(|(before, after)| compare::error(before, after, 0.0).is_err())
    };
    Ok([1.0 + NUDGE, 1.0 - NUDGE].into_iter().any(|factor| results(factor).map_or(true, differs)))
}
