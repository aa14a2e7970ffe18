//! Transfers to and from the host. Core ops keep their order by themselves, so a token becomes a constant.

use tensmith_ir::{Attribute, DType, OpResult, Tensor, Values, ensure, op_error};
use tensmith_ops::Term;

use super::call::Call;
use super::table::{Row, rows};
use super::{extremes, precision};

pub const ROWS: &[Row] = rows! {
    "after_all" | "create_token" => One(|call| Ok(token(call))),
    "send" => One(send),
    "recv" => Many(receive),
};

fn token(call: Call) -> Term {
    call.graph.constant(Tensor::zeros(DType::Bool, &[]))
}

fn send(call: Call) -> OpResult<Term> {
    let (terms, channel) = (call.terms()?, channel(call)?);
    let leave = |(&term, declared)| {
        Ok(precision::narrowed(extremes::with_infinities(term)?, call.declared(Some(declared))?)?.value)
    };
    let values = terms.iter().zip(call.op.operands()).take(terms.len().saturating_sub(1)).map(leave);
    let send = tensmith_ops::send(channel, values.collect::<OpResult<Values>>()?);
    call.graph.checked(|builder| Ok(builder.insert(send)))?;
    Ok(token(call))
}

fn receive(call: Call) -> OpResult<Vec<Term>> {
    let results = call.op.results().split_last().map_or(&[][..], |(_, tensors)| tensors);
    let receive = tensmith_ops::receive(channel(call)?, results.iter().map(|&own| call.lowerer.source.ty(own).clone()));
    let values = call.graph.checked(|builder| {
        let op = builder.insert(receive);
        Ok(Values::from_slice(builder[op].results()))
    })?;
    values.into_iter().map(|value| precision::widened(call.graph.term(value))).chain([Ok(token(call))]).collect()
}

fn channel(call: Call) -> OpResult<i64> {
    ensure!(call.get_or("is_host_transfer", false)?, "it transfers between devices, and a model runs on one");
    ensure!(call.lowerer.has_host, "it transfers to or from a host, and the model comes with no part for one");
    let Some(Attribute::Opaque(handle)) = call.attrs.0.get("channel_handle") else {
        return Err(op_error!("it names no channel"));
    };
    let number = handle.split_once('=').and_then(|(_, rest)| rest.split(',').next()?.trim().parse().ok());
    number.ok_or_else(|| op_error!("its channel has no number"))
}
