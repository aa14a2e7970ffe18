//! Folds a ReLU into the op before it.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::rule;
use tensmith_ops::{Activation, Binary, Pool2D, Unary};

use super::linear::Feeding;
use crate::matching::Matching;

pub const RULES: &[Rule] =
    &[rule!(fuse_relu_into_product, Exact), rule!(fuse_relu_into_arithmetic, Exact), rule!(fuse_relu_into_pool, Exact)];

fn fuse_relu_into_product(rw: &mut Rewriter, relu: Unary) -> Rewrite {
    let activation = as_activation(rw, &relu)?;
    let mut feeding = Feeding::of(rw, relu.input)?;
    feeding.linear.activation = activation;
    let fused = feeding.emit(rw)?;
    rw.replace_root(fused)
}

fn fuse_relu_into_arithmetic(rw: &mut Rewriter, relu: Unary) -> Rewrite {
    let (activation, op): (_, Binary) = (as_activation(rw, &relu)?, rw.producer(relu.input)?);
    rw.matches(op.kind.takes_activation())?;
    require_free(rw, &relu, op.activation)?;
    rw.replace_root_with(Binary { activation, ..op })
}

fn fuse_relu_into_pool(rw: &mut Rewriter, relu: Unary) -> Rewrite {
    let (activation, op): (_, Pool2D) = (as_activation(rw, &relu)?, rw.producer(relu.input)?);
    require_free(rw, &relu, op.activation)?;
    rw.replace_root_with(Pool2D { activation, ..op })
}

fn as_activation(rw: &Rewriter, relu: &Unary) -> Result<Activation, Decline> {
    Activation::clamping_like(relu.kind).filter(|_| rw.is_float(relu.input)).ok_or(Decline::NoMatch)
}

fn require_free(rw: &Rewriter, relu: &Unary, present: Activation) -> Result<(), Decline> {
    rw.require(rw.has_one_use(relu.input), "the unclamped value is read elsewhere")?;
    rw.require(present == Activation::None, "it already has an activation")
}
