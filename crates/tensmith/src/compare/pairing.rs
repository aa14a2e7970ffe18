//! Which inputs, outputs and tensors of two models stand for each other.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{DType, Dim, ElementType, Function, Module, OpId, Role, Signature, SmolStr, Tensor, Value};
use tensmith_ops::{Dequantize, ExpandDims, Quantize, Reshape, Squeeze, Transpose, expressed, multiply_adds, stored};

use crate::data::lossless;
use crate::error::quoted;
use crate::model::find_signature;
use crate::{Error, Result};

/// An entry point of the reference, and the same one of the other model.
pub struct Pairing<'m> {
    pub reference: Side<'m>,
    pub other: Side<'m>,
    /// For each of the other's inputs, the position of the reference's.
    inputs: Vec<usize>,
    /// For each of the reference's outputs, the position of the other's.
    pub outputs: Vec<usize>,
    /// The tensors of real numbers that both have, in the order in which the other computes them.
    pub layers: Vec<Twins>,
    pub gathers_histograms: bool,
}

pub struct Side<'m> {
    pub module: &'m Module,
    pub function: Function,
    pub signature: Signature,
}

pub struct Twins {
    pub reference: Value,
    pub other: Value,
    pub is_output: bool,
}

impl<'m> Pairing<'m> {
    /// Pairs a function of `reference` with the one of `other` that has its key, or with the only one.
    pub fn new(reference: &'m Module, function: Function, other: &'m Module) -> Result<Option<Self>> {
        let signatures = function.signatures(reference);
        let by_key = signatures.iter().find_map(|own| Some((own, find_signature(other, Some(&own.key)).ok()?)));
        let are_single = [reference, other].iter().all(|module| module.entry_points().count() == 1);
        let only = signatures.first().zip(other.entry_points().next()).filter(|_| are_single);
        let Some((own, (twin, signature))) = by_key.or(only) else { return Ok(None) };
        let (inputs, outputs) =
            (places("inputs", &signature.inputs, &own.inputs)?, places("outputs", &own.outputs, &signature.outputs)?);
        let reference = Side { module: reference, function, signature: own.clone() };
        let other = Side { module: other, function: twin, signature };
        Ok(Some(Self {
            layers: twins(&reference, &other, &outputs),
            reference,
            other,
            inputs,
            outputs,
            gathers_histograms: false,
        }))
    }

    pub fn with_histograms(self) -> Self {
        Self { gathers_histograms: true, ..self }
    }

    /// The reference, with those of its open sizes fixed that the other model has fixed.
    pub fn narrowed_reference(&self) -> Module {
        let mut module = self.reference.module.clone();
        for (&other, &at) in self.other.module.arguments(self.other.function.body).iter().zip(&self.inputs) {
            let input = module.arguments(self.reference.function.body)[at];
            if let Some((own, other)) = module.tensor_type(input).zip(self.other.module.tensor_type(other)) {
                let sizes = other.shape.iter().map(|size| size.fixed().map_or(Dim::Unknown, Dim::Fixed)).collect();
                let narrowed = own.shape.unify(&sizes).map(|shape| own.with_shape(shape));
                narrowed.into_iter().for_each(|ty| module.set_type(input, ty));
            }
        }
        module
    }

    /// The other model's inputs that stand for the same numbers as the reference's.
    pub fn translate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let translate = |(at, &from): (usize, &usize)| {
            let (source, target) = (self.reference.input(from), self.other.input(at));
            let reals = expressed(&inputs[from], source).map_err(|cause| cause.0);
            let typed = reals.and_then(|reals| match target.plain() {
                Some(dtype) => lossless(&reals, dtype),
                None => stored(&lossless(&reals, DType::F32)?, target).map_err(|cause| cause.0),
            });
            let name = &self.other.signature.inputs[at];
            typed.map_err(|cause| Error::Usage(format!("the sample for the second model's input `{name}` {cause}")))
        };
        self.inputs.iter().enumerate().map(translate).collect()
    }
}

impl<'m> Side<'m> {
    pub fn element(&self, value: Value) -> &'m ElementType {
        self.module.element_type(value)
    }

    fn input(&self, at: usize) -> &'m ElementType {
        self.element(self.module.arguments(self.function.body)[at])
    }

    pub fn output(&self, at: usize) -> Value {
        self.module.yielded(self.function.body)[at]
    }

    /// The result of each name's last op, which is what that layer gives.
    fn names(&self) -> FxHashMap<(&'m str, usize), Value> {
        let module = self.module;
        let computing = module.ops(self.function.body).filter(|&op| module[op].def().role != Role::Constant);
        let named = computing.filter_map(|op| Some((op, last_name(module[op].location().name()?))));
        named
            .flat_map(|(op, name)| module[op].results().iter().enumerate().map(move |(at, &value)| ((name, at), value)))
            .collect()
    }

    /// The op that computes the numbers which a value only rearranges or converts.
    pub fn origin(&self, value: Value) -> Option<OpId> {
        const KEEPS_NUMBERS: [fn(&Module, OpId) -> bool; 6] = [
            Module::is::<Dequantize>,
            Module::is::<ExpandDims>,
            Module::is::<Quantize>,
            Module::is::<Reshape>,
            Module::is::<Squeeze>,
            Module::is::<Transpose>,
        ];
        let op = self.module.producer(value)?;
        let keeps = KEEPS_NUMBERS.iter().any(|is| is(self.module, op));
        if keeps { self.origin(self.module[op].operands()[0]) } else { Some(op) }
    }

    /// A value's [`origin`](Self::origin), if that is part of the layer which gives the value.
    pub fn own_origin(&self, value: Value) -> Option<OpId> {
        let location = self.module[self.module.producer(value)?].location();
        self.origin(value).filter(|&op| self.module[op].location() == location)
    }

    /// The computed real numbers that a value is, or is converted from.
    fn unconverted(&self, value: Value) -> Option<Value> {
        let (op, element) = (self.module.producer(value)?, self.element(value));
        if self.module.is::<Quantize>(op) || self.module.is::<Dequantize>(op) {
            return self.unconverted(self.module[op].operands()[0]);
        }
        let is_real = element.quantized().is_some() || element.plain().is_some_and(DType::is_float);
        (is_real && self.module.constant(value).is_none()).then_some(value)
    }
}

/// TensorFlow's converter joins the names of ops that it fuses, the last op's first.
pub fn last_name(joined: &str) -> &str {
    joined.split_once(';').map_or(joined, |(last, _)| last)
}

/// Where each of `names` is among `among`. A lone one needs no name.
fn places(what: &str, names: &[SmolStr], among: &[SmolStr]) -> Result<Vec<usize>> {
    let found: Option<Vec<usize>> = names.iter().map(|name| among.iter().position(|own| own == name)).collect();
    found.or((names.len() == 1 && among.len() == 1).then(|| vec![0])).ok_or_else(|| {
        let (names, among) = (quoted(names), quoted(among));
        Error::Usage(format!("the models' {what} do not match by name: one has {names}, and the other {among}"))
    })
}

fn twins(reference: &Side, other: &Side, outputs: &[usize]) -> Vec<Twins> {
    let (known, mut by_name) = (reference.names(), Vec::from_iter(other.names()));
    by_name.sort();
    let ends = outputs.iter().enumerate().map(|(own, &at)| (reference.output(own), other.output(at), true));
    let named = by_name.into_iter().filter_map(|(key @ (name, _), value)| {
        let own = *known.get(&key)?;
        // Once a product is fused into the next layer, its name is left to whatever arranged its operands.
        let is_product = reference.own_origin(own).is_some_and(|op| multiply_adds(reference.module, op) > 0);
        let computed_at = other.origin(value).and_then(|op| other.module[op].location().name());
        (!is_product || computed_at.is_some_and(|at| at.contains(name))).then_some((own, value, false))
    });
    let (mut found, mut taken) = (FxHashMap::default(), FxHashSet::default());
    for (own, value, is_output) in ends.chain(named) {
        if let Some((own, value)) = reference.unconverted(own).zip(other.unconverted(value))
            && !found.contains_key(&value)
            && taken.insert(own)
        {
            found.insert(value, Twins { reference: own, other: value, is_output });
        }
    }
    let results = other.module.ops(other.function.body).flat_map(|op| other.module[op].results());
    results.filter_map(|value| found.remove(value)).collect()
}
