//! The ops that every dialect shares: functions, calls and constants.

use crate::{Attribute, Effects, NewOp, OpDef, Role, Tensor, Type};

/// The root of a module, and any module nested in it.
pub static MODULE: OpDef = OpDef::new("builtin.module", Role::Plain, Effects::Unknown);
/// A function. Its type is that of its region's arguments and results.
pub static FUNC: OpDef = OpDef::new("func.func", Role::Function, Effects::Unknown);
/// The end of a function.
pub static RETURN: OpDef = OpDef::new("func.return", Role::Terminator, Effects::Pure);
/// A call of the function that `callee` names.
pub static CALL: OpDef = OpDef::new("func.call", Role::Call { callee: "callee" }, Effects::Unknown);
/// A constant. Its result may be quantized, with `value` holding what is stored.
pub static CONSTANT: OpDef = OpDef::new("arith.constant", Role::Constant, Effects::Pure);

pub(crate) fn dialect(name: &str) -> Option<&'static OpDef> {
    [&MODULE, &FUNC, &RETURN, &CALL, &CONSTANT].into_iter().find(|def| def.name == name)
}

/// An op that gives `value` as a result of type `ty`.
pub fn constant(value: Tensor, ty: impl Into<Type>) -> NewOp {
    NewOp::new(&CONSTANT).attribute("value", Attribute::Dense(value)).results([ty.into()])
}
