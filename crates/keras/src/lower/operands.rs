//! The tensors of a call: arguments, their masks, and weights.

use tensmith_ir::{DType, OpResult, op_error};
use tensmith_ops::Term;

use super::call::Call;
use crate::model::{Flow, Item};

/// The names that a layer's or a function's first argument goes by.
pub const FIRST: &str = "0|inputs|x|x1|sequences|images|data";

impl<'f> Call<'f> {
    /// The tensors in an argument, at any depth.
    pub fn flows(&self, key: &'f str) -> OpResult<Vec<Flow>> {
        let flow = |item: &Item| match item {
            Item::Flow(flow) => Ok(flow.clone()),
            _ => Ok(Flow::new(self.literal(key, item, None)?.value, None)),
        };
        self.item(key).leaves().into_iter().filter(|leaf| **leaf != Item::None).map(flow).collect()
    }

    /// The only tensor in an argument.
    pub fn flow(&self, key: &'f str) -> OpResult<Flow> {
        let [only] = self.flows(key)?.try_into().map_err(|_| op_error!("it is not given exactly one tensor"))?;
        Ok(only)
    }

    /// A tensor as the layer computes with it: reals of any width are `float32`.
    pub fn term(&self, flow: &Flow) -> Term<'f> {
        let term = self.graph.term(flow.value);
        if !self.layer.is_function() && term.dtype().is_ok_and(DType::is_float) { term.to_real() } else { term }
    }

    /// The only input.
    pub fn input(&self) -> OpResult<Term<'f>> {
        if self.layer.is_function() { self.tensor(FIRST) } else { Ok(self.term(&self.flow(FIRST)?)) }
    }

    /// The only input, as `float32`.
    pub fn real_input(&self) -> OpResult<Term<'f>> {
        Ok(self.input()?.to_real())
    }

    /// An argument or an option as one tensor. It may be written as numbers, or as a list of scalars.
    pub fn tensor(&self, key: &'f str) -> OpResult<Term<'f>> {
        self.literal(key, self.item(key), None)
    }

    pub fn optional_tensor(&self, key: &'f str) -> OpResult<Option<Term<'f>>> {
        self.has(key).then(|| self.tensor(key)).transpose()
    }

    /// A part of the argument `key` as one tensor, in which plain numbers have `dtype`, or their natural one.
    pub fn literal(&self, key: &'f str, item: &Item, dtype: Option<DType>) -> OpResult<Term<'f>> {
        match item {
            Item::Flow(flow) => Ok(self.term(flow)),
            Item::Array(array) if array.dtype() == DType::F64 => Ok(self.graph.constant(array.cast(DType::F32))),
            Item::Array(array) => Ok(self.graph.constant(array.clone())),
            Item::List(entries) if item.has_tensors() => {
                let parts: OpResult<Vec<_>> = entries.iter().map(|entry| self.literal(key, entry, dtype)).collect();
                Ok(self.graph.stack(&parts?, 0))
            }
            _ => {
                let tensor = item.to_tensor(dtype.unwrap_or_else(|| item.natural_dtype()));
                Ok(self.graph.constant(tensor.ok_or_else(|| self.unsupported(key))?))
            }
        }
    }

    /// The mask that hangs on a tensor.
    pub fn mask_on(&self, flow: &Flow) -> Option<Term<'f>> {
        flow.mask.get().map(|mask| self.graph.term(mask))
    }

    /// The boolean mask in the argument `key`, or else the one that hangs on `flow`.
    pub fn mask(&self, key: &'f str, flow: &Flow) -> OpResult<Option<Term<'f>>> {
        self.mask_at(key, 0, flow)
    }

    /// The same, where the argument lists a mask for each input.
    pub fn mask_at(&self, key: &'f str, index: usize, flow: &Flow) -> OpResult<Option<Term<'f>>> {
        let mask = match self.item(key).entries().get(index) {
            None | Some(Item::None) => self.mask_on(flow),
            Some(given) => Some(self.literal(key, given, None)?),
        };
        Ok(mask.map(|mask| mask.cast(DType::Bool)))
    }

    /// An output that has the mask of the only input.
    pub fn keeping_mask(&self, output: Term) -> OpResult<Flow> {
        Ok(masked(output, self.mask("mask", &self.flow(FIRST)?)?))
    }

    /// One of the layer's weights, as `float32`.
    pub fn weight(&self, name: &str) -> OpResult<Term<'f>> {
        self.weight_in(None, name).ok_or_else(|| op_error!("the file has no `{name}` for it"))
    }

    /// A weight that the layer has if the flag `key` is on, as it is by default.
    pub fn weight_if(&self, key: &'f str, name: &str) -> OpResult<Option<Term<'f>>> {
        self.get_or(key, true)?.then(|| self.weight(name)).transpose()
    }

    /// A weight of the layer or of a part of it, if there is one.
    pub fn weight_in(&self, part: Option<&str>, name: &str) -> Option<Term<'f>> {
        let weight = self.layer.weight(part, name)?;
        Some(self.graph.constant(if weight.dtype() == DType::F32 { weight.clone() } else { weight.cast(DType::F32) }))
    }
}

/// An output with a mask.
pub fn masked(output: Term, mask: Option<Term>) -> Flow {
    Flow::new(output.value, mask.map(|mask| mask.value))
}
