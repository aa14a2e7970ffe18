//! Transfers to and from the host. A token passes from each to the next, since nothing else would keep their order.

use tensmith_ir::{Attribute, OpId, OpResult, Type, Value};
use tensmith_ops::{Transfer, has_transfers};

use super::Form;
use super::writer::Writer;
use crate::dialect::TOKEN;

pub const FORMS: &[Form] = &[|w, op| Transfer::of(&w.core[op]).map(|end| transfer(w, op, end))];

fn transfer(w: &mut Writer, op: OpId, end: Transfer) -> OpResult<Vec<Value>> {
    // The kinds of channel are from the device to the host, and back.
    let (name, channel, kind) = match end {
        Transfer::Send(channel) => ("send", channel, 2),
        Transfer::Receive(channel) => ("recv", channel, 3),
    };
    let handle = format!("#stablehlo.channel_handle<handle = {channel}, type = {kind}>");
    let attrs = [("channel_handle", Attribute::Opaque(handle.into())), ("is_host_transfer", Attribute::Bool(true))];
    let operands = [w.values(w.core[op].operands()), vec![current_token(w)]].concat();
    Ok(w.emit_ordered(name, &operands, &attrs, &[], w.results()))
}

/// The token that the next transfer waits for.
fn current_token(w: &mut Writer) -> Value {
    if w.token.is_none() {
        w.emit_ordered("after_all", &[], &[], &[], Vec::new());
    }
    w.token.expect("one was just made")
}

/// The token for the regions of the op at hand, if there are transfers in those.
pub fn token_for_regions(w: &mut Writer) -> Option<Value> {
    has_transfers(w.core, w.op).then(|| current_token(w))
}

pub fn token_type() -> Type {
    Type::Opaque(TOKEN.into())
}
