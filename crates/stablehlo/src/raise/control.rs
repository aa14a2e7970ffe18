//! Branches, loops and composites. StableHLO's regions read values from outside, as core's do.
//!
//! A branch or a loop with transfers within passes their token on, as one more value.

use tensmith_ir::{OpResult, Value};
use tensmith_ops::{Composite, If, While};

use super::transfer::{token_for_regions, token_type};
use super::writer::Writer;
use super::{Form, forms};

pub const FORMS: &[Form] = forms![; branch, repeat, composite];

fn branch(w: &mut Writer, op: If) -> OpResult<Vec<Value>> {
    let (condition, inputs) = (w.reshape(w.value(op.condition), &[]), w.values(&op.inputs));
    let token = token_for_regions(w);
    let [then, otherwise] = [op.then, op.otherwise].map(|side| {
        w.token = token.or(w.token);
        w.region(&[], |w, _| Ok(w.inline(side, &inputs)?.into_iter().chain(token.and(w.token)).collect()))
    });
    let emit = if token.is_some() { Writer::emit_ordered } else { Writer::emit_all };
    Ok(emit(w, "if", &[condition], &[], &[then?, otherwise?], w.results()))
}

/// The condition need not pass its token on, since it has ended before the body begins.
fn repeat(w: &mut Writer, op: While) -> OpResult<Vec<Value>> {
    let token = token_for_regions(w);
    let enter = |w: &mut Writer, region, carried: &[Value]| {
        w.token = token.map(|_| w.out.add_argument(w.into, token_type())).or(w.token);
        w.inline(region, carried)
    };
    let condition = w.region(&w.results(), |w, carried| {
        let holds = enter(w, op.condition, carried)?[0];
        Ok(vec![w.reshape(holds, &[])])
    })?;
    let body = w.region(&w.results(), |w, carried| {
        Ok(enter(w, op.body, carried)?.into_iter().chain(token.and(w.token)).collect())
    })?;
    let inputs = Vec::from_iter(w.values(&op.inputs).into_iter().chain(token));
    let emit = if token.is_some() { Writer::emit_ordered } else { Writer::emit_all };
    Ok(emit(w, "while", &inputs, &[], &[condition, body], w.results()))
}

/// Its name and its options are for LiteRT's accelerators alone.
fn composite(w: &mut Writer, op: Composite) -> OpResult<Vec<Value>> {
    w.inline(op.decomposition, &w.values(&op.inputs))
}
