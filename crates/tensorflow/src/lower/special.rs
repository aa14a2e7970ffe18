//! Special functions that are no core ops.

use std::f64::consts::SQRT_2;

use tensmith_ir::{DType, OpResult, Value, ensure};
use tensmith_ops::Term;
use tensmith_ops::special::{digamma, inverse_erf, polygamma, scaled_bessel, zeta};

use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Digamma" => |n| in_float32(n, |[x]| digamma(x)),
    "Zeta" => |n| in_float32(n, |[s, q]| zeta(s, q)),
    "Polygamma" => |n| in_float32(n, |[order, x]| polygamma(order, x)),
    "Erfinv" => |n| in_float32(n, |[x]| inverse_erf(x, 1.0 - x.abs())),
    "Ndtri" => |n| in_float32(n, |[p]| inverse_erf(p * 2.0 - 1.0, p.min(1.0 - p) * 2.0) * SQRT_2),
    "BesselI0e" => |n| in_float32(n, |[x]| scaled_bessel(0.0, x.abs())),
    "BesselI1e" => |n| in_float32(n, |[x]| scaled_bessel(1.0, x.abs()) * x.sign()),
    "BesselI0" => |n| in_float32(n, |[x]| scaled_bessel(0.0, x.abs()) * x.abs().exp()),
    "BesselI1" => |n| in_float32(n, |[x]| scaled_bessel(1.0, x.abs()) * x.sign() * x.abs().exp()),
};

fn in_float32<const N: usize>(n: &mut Node, formula: fn([Term; N]) -> Term) -> OpResult<Value> {
    n.apply(|operands: [Term; N]| {
        ensure!(operands[0].dtype()? == DType::F32, "its formula is only as exact as float32; cast to that first");
        Ok(formula(operands))
    })
}
