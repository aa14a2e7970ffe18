//! Recovers the activations that multiply `x` by a gate, a function of `x`: hard-swish and GELU.

use std::f64::consts::FRAC_1_SQRT_2;

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Value, rule};
use tensmith_ops::{Binary, Gelu, Unary, UnaryKind};

use super::polynomial::Polynomial;
use crate::matching::Matching;

pub const RULES: &[Rule] = &[rule!(recover_hard_swish, Rounding), rule!(recover_gelu, Rounding)];

/// How many ops may lie between the root and `x` or the gate.
const SEARCH_DEPTH: usize = 4;
const SQRT_2_OVER_PI: f64 = 0.797_884_560_802_865_4;

/// `x * (offset + factor * gate(argument))`, where `argument` is a polynomial in `x`.
struct Formula {
    offset: f64,
    factor: f64,
    gate: UnaryKind,
    argument: [f64; 4],
}

const HARD_SWISH: Formula =
    Formula { offset: 0.0, factor: 1.0 / 6.0, gate: UnaryKind::Relu6, argument: [3.0, 1.0, 0.0, 0.0] };
const GELU_BY_ERF: Formula =
    Formula { offset: 0.5, factor: 0.5, gate: UnaryKind::Erf, argument: [0.0, FRAC_1_SQRT_2, 0.0, 0.0] };
const GELU_BY_ERFC: Formula =
    Formula { offset: 0.0, factor: 0.5, gate: UnaryKind::Erfc, argument: [0.0, -FRAC_1_SQRT_2, 0.0, 0.0] };
const GELU_BY_TANH: Formula = Formula {
    offset: 0.5,
    factor: 0.5,
    gate: UnaryKind::Tanh,
    argument: [0.0, SQRT_2_OVER_PI, 0.0, SQRT_2_OVER_PI * 0.044715],
};

fn recover_hard_swish(rw: &mut Rewriter, _: Binary) -> Rewrite {
    let (_, input) = recognize(rw, &[HARD_SWISH])?;
    rw.replace_root_with(Unary { kind: UnaryKind::HardSwish, input })
}

fn recover_gelu(rw: &mut Rewriter, _: Binary) -> Rewrite {
    let (gate, input) = recognize(rw, &[GELU_BY_ERF, GELU_BY_ERFC, GELU_BY_TANH])?;
    rw.replace_root_with(Gelu { input, approximate: gate == UnaryKind::Tanh })
}

/// The gate and the `x` of the formula that the root computes.
fn recognize(rw: &Rewriter, formulas: &[Formula]) -> Result<(UnaryKind, Value), Decline> {
    rw.matches(rw.is_float(rw.result()))?;
    let mut terms = Vec::new();
    collect_terms(rw, rw.result(), SEARCH_DEPTH, &mut terms);
    let mut outcome = Err(Decline::NoMatch);
    for (gate, Unary { kind, input }) in terms.iter().filter_map(|&term| Some((term, rw.producer(term).ok()?))) {
        let Some(formula) = formulas.iter().find(|formula| formula.gate == kind) else { continue };
        for &x in terms.iter().filter(|&&x| x != gate && rw.tensor(x).is_err()) {
            let Some((whole, argument)) =
                Polynomial::of(rw, rw.result(), x, gate).zip(Polynomial::of(rw, input, x, gate))
            else {
                continue;
            };
            let expected = Polynomial([[0.0, formula.offset, 0.0, 0.0], [0.0, formula.factor, 0.0, 0.0]]);
            if whole.is_close_to(expected) && argument.is_close_to(Polynomial([formula.argument, [0.0; 4]])) {
                return Ok((kind, x));
            } else if whole.0[1][1] != 0.0 {
                outcome = Err(Decline::Because("its constants are not the formula's"));
            }
        }
    }
    outcome
}

/// The values that `value` is computed from by binary ops, to some depth.
fn collect_terms(rw: &Rewriter, value: Value, depth: usize, terms: &mut Vec<Value>) {
    let Some(op) = tensmith_ir::Module::producer(rw, value).filter(|&op| depth > 0 && rw.is::<Binary>(op)) else {
        return;
    };
    for &operand in rw[op].operands() {
        if !terms.contains(&operand) {
            terms.push(operand);
            collect_terms(rw, operand, depth - 1, terms);
        }
    }
}
