//! Activations and normalization as functions.

use tensmith_ir::{OpResult, op_error};
use tensmith_ops::Term;

use super::math::{floating, reduced_axes};
use crate::lower::call::Call;
use crate::lower::layers::activation::{
    elu, function, gelu, glu, hard_shrink, leaky_relu, soft_shrink, softmax, squareplus,
};
use crate::lower::layers::normalization::{EPSILON, unit_length};
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ops.HardSigmoid" => |c| named(c, "hard_sigmoid"),
    "ops.HardSilu" => |c| named(c, "hard_silu"),
    "ops.HardTanh" => |c| named(c, "hard_tanh"),
    "ops.LogSigmoid" | "tf.log_sigmoid" => |c| named(c, "log_sigmoid"),
    "ops.Relu" | "tf.relu" => |c| Ok(c.input()?.relu()),
    "ops.Relu6" | "tf.relu6" => |c| named(c, "relu6"),
    "ops.Selu" | "tf.selu" => |c| named(c, "selu"),
    "ops.Sigmoid" | "tf.sigmoid" => |c| named(c, "sigmoid"),
    "ops.Silu" | "tf.silu" | "tf.swish" => |c| c.require("beta", 1.0).and_then(|()| named(c, "silu")),
    "ops.Softplus" | "tf.softplus" => |c| named(c, "softplus"),
    "ops.Softsign" | "tf.softsign" => |c| named(c, "softsign"),
    "ops.SparsePlus" => |c| named(c, "sparse_plus"),
    "ops.SparseSigmoid" => |c| named(c, "sparse_sigmoid"),
    "ops.TanhShrink" => |c| named(c, "tanh_shrink"),

    "ops.Elu" | "tf.elu" => |c| Ok(elu(input(c)?, c.get_or("alpha", 1.0)?)),
    "ops.Gelu" | "tf.gelu" => |c| Ok(gelu(input(c)?, c.get_or("approximate", !c.is_keras2())?)),
    "ops.Glu" => |c| glu(input(c)?, c.get_or("axis", -1)?),
    "ops.HardShrink" => |c| Ok(hard_shrink(input(c)?, c.get_or("threshold", 0.5)?)),
    "ops.LeakyRelu" | "tf.leaky_relu" => |c| Ok(leaky_relu(input(c)?, c.get_or("negative_slope|alpha", 0.2)?)),
    "ops.SoftShrink" => |c| Ok(soft_shrink(input(c)?, c.get_or("threshold", 0.5)?)),
    "ops.Squareplus" => |c| Ok(squareplus(input(c)?, c.get_or("b", 4.0)?)),

    "ops.Softmax" => |c| input(c).and_then(|x| Ok(softmax(x, &reduced_axes(c, x)?))),
    "tf.softmax" => |c| input(c).and_then(|x| Ok(softmax(x, &c.axes("axis", x, &[-1])?))),
    "ops.LogSoftmax" => |c| Ok(input(c)?.log_softmax(c.get::<i32>("axis")?)),
    "tf.log_softmax" => |c| Ok(input(c)?.log_softmax(c.get_or("axis", -1)?)),
    "ops.Normalize" => |c| {
        c.require("order", 2)?;
        normalize(c, c.get_or("epsilon", EPSILON)?.powi(2))
    },
    "tf.l2_normalize" => |c| normalize(c, c.get_or("epsilon", 1e-12)?),
};

fn input<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    c.input().map(floating)
}

fn named<'f>(c: &Call<'f>, name: &str) -> OpResult<Term<'f>> {
    function(name).ok_or_else(|| op_error!("there is no activation `{name}`"))?(c, input(c)?)
}

fn normalize<'f>(c: &Call<'f>, least_square: f64) -> OpResult<Term<'f>> {
    let x = input(c)?;
    Ok(unit_length(x, &reduced_axes(c, x)?, least_square))
}
