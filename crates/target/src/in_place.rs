//! Keeps LiteRT from overwriting a tensor that is still to be read.
//!
//! Its planner lets an op write over an operand if that operand, and the tensor that first had its memory, have one
//! reader each. It forgets the tensors between them, of which one may have a reshape and other readers besides.

use tensmith_ir::{Builder, DType, Module, OpId, OpResult, OpView, Type, Value};
use tensmith_ops::ShapeOf;

/// The ops whose result may be their operand's memory, unchanged.
const ALIASING: &[&str] = &["tfl.bitcast", "tfl.expand_dims", "tfl.reshape", "tfl.squeeze"];
/// The ops that may write their result over an operand.
const OVERWRITING: &[&str] = &["tfl.add", "tfl.div", "tfl.dynamic_update_slice", "tfl.mul", "tfl.softmax", "tfl.sub"];

/// Gives each endangered operand a second reader, which only takes its shape.
pub fn guard(module: &mut Module) -> OpResult<()> {
    for op in module
        .walk(module.body())
        .into_iter()
        .filter(|&op| OVERWRITING.contains(&module[op].name()))
        .collect::<Vec<_>>()
    {
        for operand in module[op].operands().to_vec() {
            if module.uses(operand).len() == 1 && aliases_shared_tensor(module, operand) {
                read_shape(module, op, operand)?;
            }
        }
    }
    Ok(())
}

/// Whether a value is another view of one that has several readers, and that may itself lie in an older one's memory.
fn aliases_shared_tensor(module: &Module, mut value: Value) -> bool {
    let made_by = |value, names: &[&str]| module.producer(value).filter(|&op| names.contains(&module[op].name()));
    while let Some(view) = made_by(value, ALIASING) {
        value = module[view].operands()[0];
        if module.uses(value).len() > 1 && made_by(value, ALIASING).or(made_by(value, OVERWRITING)).is_some() {
            return true;
        }
    }
    false
}

/// The op is inserted as it is, since emitting would fold it.
fn read_shape(module: &mut Module, before: OpId, input: Value) -> OpResult<()> {
    let mut builder = Builder::before(module, before);
    let shape = ShapeOf { input, index: DType::I32.into() };
    let types = shape.infer(&builder.facts())?;
    builder.insert(shape.write().results(types.into_iter().map(Type::from)));
    Ok(())
}
