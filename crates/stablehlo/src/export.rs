//! What `jax.export.Exported.serialize()` writes: a FlatBuffer around a module's bytecode.

use bytes::Bytes;
use tensmith_ir::flatbuffer::{FlatBuffer, Slot, Table};
use tensmith_ir::{DType, Dim, Module, Shape, TensorType, Type};

use crate::{ReadError, choose_platform, is_bytecode, read_bytecode};

const INPUTS: Slot = 3;
const PLATFORMS: Slot = 9;
const MODULE: Slot = 13;
const KEPT_INPUTS: Slot = 15;
/// Later versions store each type once, and the inputs as indices.
const DISTINCT_TYPES: Slot = 19;
const INPUT_TYPES: Slot = 22;

const SHAPE: Slot = 1;
const DTYPE: Slot = 2;
const DTYPES: [DType; 16] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128, BF16, I4]
};

/// Whether `bytes` are an export. It has no identifier, but it has bytecode in its place.
pub fn is_export(bytes: &[u8]) -> bool {
    FlatBuffer::new(bytes).root().and_then(|root| root.bytes(MODULE)).is_ok_and(is_bytecode)
}

/// The module of an export, whose `main` takes every argument of the Python function.
pub fn read_export(bytes: Bytes) -> Result<Module, ReadError> {
    let file = FlatBuffer::new(&bytes);
    let root = file.root()?;
    let mut module = read_bytecode(bytes.slice_ref(root.bytes(MODULE)?))?;
    choose_platform(&mut module, &root.strings(PLATFORMS)?);
    let (distinct, indices) = (root.tables(DISTINCT_TYPES)?, root.vector::<u32>(INPUT_TYPES)?);
    let mut inputs = root.tables(INPUTS)?;
    if inputs.is_empty() {
        inputs.extend(indices.iter().filter_map(|&index| distinct.get(index as usize)));
    }
    restore_unused_inputs(&mut module, &inputs, &root.vector(KEPT_INPUTS)?)?;
    Ok(module)
}

/// JAX drops the arguments that nothing reads, but its callers still pass them.
fn restore_unused_inputs(module: &mut Module, inputs: &[Table], kept: &[u16]) -> Result<(), ReadError> {
    let main = module.function("main").ok_or(ReadError::Damaged("it has no `main`"))?;
    let old = module.arguments(main.body).to_vec();
    if old.len() != kept.len() || old.len() == inputs.len() {
        return Ok(());
    } else if !kept.is_sorted_by(|a, b| a < b) || kept.last().is_some_and(|&last| usize::from(last) >= inputs.len()) {
        return Err(ReadError::Damaged("it keeps inputs that it does not have"));
    }
    for (index, input) in inputs.iter().enumerate() {
        let old = kept.binary_search_by_key(&index, |&kept| kept.into()).ok().map(|at| old[at]);
        let ty = old.map_or_else(|| declared_type(input), |old| Ok(module.ty(old).clone()))?;
        let new = module.add_argument(main.body, ty);
        if let Some(old) = old {
            module.set_argument_location(new, module.argument_location(old).cloned().unwrap_or_default());
            module.replace_uses(old, new);
        }
    }
    old.iter().for_each(|_| module.remove_argument(main.body, 0));
    module.attributes_mut(main.op).remove("arg_attrs");
    Ok(())
}

fn declared_type(input: &Table) -> Result<Type, ReadError> {
    let dtype = DTYPES.get(usize::from(input.scalar(DTYPE, 0u8)?));
    let dtype = *dtype.ok_or_else(|| ReadError::Unsupported("the element type of an unused input".into()))?;
    let size = |size: &String| size.parse().map_or(Dim::Unknown, |size: u32| Dim::Fixed(size.into()));
    Ok(TensorType::new(dtype, input.strings(SHAPE)?.iter().map(size).collect::<Shape>()).into())
}
