//! Variables: state that lasts from one run to the next, and is shared among a model's functions.

use tensmith_ir::{Effects, ElementType, Infer, OpResult, Shape, SmolStr, Tensor, TensorType, Value, op, op_error};

op! {
    /// The handle of the variable `name`.
    VarHandle = "tfl.var_handle" {
        name as "shared_name": SmolStr,
        /// What the variable holds until it is first assigned. LiteRT wants a [`CallOnce`] instead.
        initial_value: Option<Tensor>,
        /// A resource, with the type of what the variable holds.
        resource: ElementType,
    }
    infer: |_, op| Ok(TensorType::new(op.resource.clone(), Shape::scalar())),
    facts: { folds: false },
}

op! {
    /// What a variable holds.
    ReadVariable = "tfl.read_variable" { handle: Value }
    infer: |cx, op| held_type(cx, op.handle),
    facts: { effects: Effects::Reads },
}

op! {
    /// Makes a variable hold `value`.
    AssignVariable = "tfl.assign_variable" { handle: Value, value: Value }
    infer: |cx, op| held_type(cx, op.handle).map(|_| Vec::new()),
    facts: { effects: Effects::Writes },
}

op! {
    /// Runs a function with no arguments or results, unless it has run before.
    CallOnce = "tfl.call_once" { function as "session_init_function": SmolStr }
    infer: |_, _| Ok(Vec::new()),
    facts: { effects: Effects::Unknown },
}

fn held_type(cx: &Infer, handle: Value) -> OpResult<TensorType> {
    match cx.element(handle)? {
        ElementType::Resource(Some(held)) => Ok(TensorType::clone(&held)),
        _ => Err(op_error!("its handle does not say what type of variable it is for")),
    }
}
