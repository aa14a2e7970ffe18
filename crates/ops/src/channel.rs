//! Transfers between a device and its host. They are custom ops, so that a .tflite file can hold them.

use tensmith_ir::{Attribute, Attributes, DType, Module, NewOp, Op, OpId, Type, Value};

use crate::{custom, custom_parts, decode_options, encode_options};

const SEND: &str = "tensmith.send";
const RECEIVE: &str = "tensmith.receive";

/// One end of a numbered channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Puts its operands into the channel, and goes on.
    Send(i64),
    /// Waits for what is put there, and gives that.
    Receive(i64),
}

impl Transfer {
    /// What an op transfers, if anything.
    pub fn of(op: &Op) -> Option<Self> {
        let (code, options) = custom_parts(op)?;
        let end = match code {
            SEND => Self::Send,
            RECEIVE => Self::Receive,
            _ => return None,
        };
        decode_options(options)?.get("channel")?.as_int().map(end)
    }
}

/// Whether there are transfers in an op's regions.
pub fn has_transfers(module: &Module, op: OpId) -> bool {
    module[op].regions().iter().flat_map(|&region| module.walk(region)).any(|op| Transfer::of(&module[op]).is_some())
}

/// An op that sends `values`.
pub fn send(channel: i64, values: impl IntoIterator<Item = Value>) -> NewOp {
    end(SEND, channel).operands(values)
}

/// An op that receives values of these types.
pub fn receive(channel: i64, types: impl IntoIterator<Item = Type>) -> NewOp {
    end(RECEIVE, channel).results(types)
}

fn end(code: &str, channel: i64) -> NewOp {
    let options = Attributes::from_iter([("channel", Attribute::Int(channel, DType::I64))]);
    custom(code, encode_options(&options).expect("an integer is an option"))
}
