//! Branches, loops and composites. StableHLO's regions read values from outside, as core's do.

use tensmith_ir::{OpResult, Value};
use tensmith_ops::{Composite, If, While};

use super::writer::Writer;
use super::{Form, forms};

pub const FORMS: &[Form] = forms![; branch, repeat, composite];

fn branch(w: &mut Writer, op: If) -> OpResult<Vec<Value>> {
    let (condition, inputs) = (w.reshape(w.value(op.condition), &[]), w.values(&op.inputs));
    let [then, otherwise] = [op.then, op.otherwise].map(|side| w.region(&[], |w, _| w.inline(side, &inputs)));
    Ok(w.emit_all("if", &[condition], &[], &[then?, otherwise?], w.results()))
}

fn repeat(w: &mut Writer, op: While) -> OpResult<Vec<Value>> {
    let condition = w.region(&w.results(), |w, carried| {
        let holds = w.inline(op.condition, carried)?[0];
        Ok(vec![w.reshape(holds, &[])])
    })?;
    let body = w.region(&w.results(), |w, carried| w.inline(op.body, carried))?;
    Ok(w.emit_all("while", &w.values(&op.inputs), &[], &[condition, body], w.results()))
}

/// Its name and its options are for LiteRT's accelerators alone.
fn composite(w: &mut Writer, op: Composite) -> OpResult<Vec<Value>> {
    w.inline(op.decomposition, &w.values(&op.inputs))
}
