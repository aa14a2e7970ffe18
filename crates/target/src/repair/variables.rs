//! XNNPACK claims each float variable and keeps it at its first size. So one whose size may change holds the bits of
//! its floats as integers.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::{DType, ElementType, Module, TensorType, Value};
use tensmith_ops::{AssignVariable, Bitcast, Emit, ReadVariable, VarHandle};

/// What a variable holds, if that is floats whose number may change.
pub fn open_floats(module: &Module, handle: Value) -> Option<&TensorType> {
    let ElementType::Resource(Some(held)) = &module.tensor_type(handle)?.element else { return None };
    (held.element.plain() == Some(DType::F32) && !held.shape.is_fixed()).then_some(held)
}

/// Rewrites a read or an assignment.
pub fn hold_bits(rw: &mut Rewriter) -> Rewrite {
    let handle = rw[rw.root()].operands()[0];
    let variable: VarHandle = rw.producer(handle)?;
    let shape = open_floats(rw, handle).ok_or(Decline::NoMatch)?.shape.clone();
    let initial_value = match variable.initial_value {
        Some(floats) => {
            let input = rw.builder().constant(floats);
            let bits = rw.emit(Bitcast { input, to: DType::I32.into() })?;
            Some(Module::constant(rw, bits).ok_or(Decline::NoMatch)?.clone())
        }
        None => None,
    };
    let resource = ElementType::Resource(Some(TensorType::new(DType::I32, shape).into()));
    let handle = rw.emit(VarHandle { name: variable.name, initial_value, resource })?;
    if let Some(AssignVariable { value: input, .. }) = rw.view(rw.root()) {
        let value = rw.emit(Bitcast { input, to: DType::I32.into() })?;
        return rw.replace_root_with(AssignVariable { handle, value });
    }
    let input = rw.emit(ReadVariable { handle })?;
    rw.replace_root_with(Bitcast { input, to: DType::F32.into() })
}
