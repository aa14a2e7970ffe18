//! One view of the ops that multiply by weights, add a bias along the last axis, and apply an activation.

use tensmith_ir::rewrite::{Decline, Rewriter};
use tensmith_ir::{OpResult, Value};
use tensmith_ops::{Activation, Conv2D, DepthwiseConv2D, FullyConnected, TransposeConv};

use crate::matching::{Matching, Regroup};

/// A float convolution or fully-connected op, with the parts that fusions change.
#[derive(Clone)]
pub struct Linear {
    pub input: Value,
    pub weights: Value,
    pub bias: Option<Value>,
    pub activation: Activation,
    op: Kind,
}

#[derive(Clone)]
enum Kind {
    Conv(Conv2D),
    Depthwise(DepthwiseConv2D),
    TransposeConv(TransposeConv),
    FullyConnected(FullyConnected),
}

impl Linear {
    /// The one that must define a value.
    pub fn of(rw: &Rewriter, value: Value) -> Result<Self, Decline> {
        let op = (rw.producer(value).map(Kind::Conv))
            .or_else(|_| rw.producer(value).map(Kind::Depthwise))
            .or_else(|_| rw.producer(value).map(Kind::TransposeConv))
            .or_else(|_| rw.producer(value).map(Kind::FullyConnected))?;
        let (Kind::Conv(Conv2D { input, filter: weights, bias, activation, .. })
        | Kind::Depthwise(DepthwiseConv2D { input, filter: weights, bias, activation, .. })
        | Kind::TransposeConv(TransposeConv { input, filter: weights, bias, activation, .. })
        | Kind::FullyConnected(FullyConnected { input, weights, bias, activation, .. })) = op;
        rw.matches(rw.is_float(value))?;
        Ok(Self { input, weights, bias, activation, op })
    }

    /// The axis of the weights that runs along the result's channels.
    pub fn output_axis(&self) -> usize {
        if matches!(self.op, Kind::Depthwise(_)) { 3 } else { 0 }
    }

    pub fn emit(self, rw: &mut Rewriter) -> OpResult<Value> {
        let Self { input, weights, bias, activation, op } = self;
        match op {
            Kind::Conv(op) => rw.emit(Conv2D { input, filter: weights, bias, activation, ..op }),
            Kind::Depthwise(op) => rw.emit(DepthwiseConv2D { input, filter: weights, bias, activation, ..op }),
            Kind::TransposeConv(op) => rw.emit(TransposeConv { input, filter: weights, bias, activation, ..op }),
            Kind::FullyConnected(op) => rw.emit(FullyConnected { input, weights, bias, activation, ..op }),
        }
    }
}

/// A [`Linear`] whose result only the root reads, perhaps through a reshape, as in a 1-D convolution.
pub struct Feeding {
    pub linear: Linear,
    /// Its own result.
    pub result: Value,
    regroup: Option<Regroup>,
}

impl Feeding {
    /// The one that must define `operand`, and have no activation yet.
    pub fn of(rw: &Rewriter, operand: Value) -> Result<Self, Decline> {
        let regroup = Regroup::of(rw, operand).ok();
        let result = regroup.map_or(operand, |regroup| regroup.input);
        let linear = Linear::of(rw, result)?;
        rw.require(rw.has_one_use(operand) && rw.has_one_use(result), "the product is read elsewhere")?;
        rw.require(linear.activation == Activation::None, "the product already has an activation")?;
        Ok(Self { linear, result, regroup })
    }

    pub fn emit(self, rw: &mut Rewriter) -> OpResult<Value> {
        let result = self.linear.emit(rw)?;
        self.regroup.map_or(Ok(result), |regroup| regroup.emit_on(rw, result))
    }
}
