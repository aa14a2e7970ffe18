//! Gives each variable's handles the type of what it holds, which a file shows only where it is read or assigned.

use rustc_hash::FxHashMap;
use tensmith_ir::{ElementType, Module, Role, Shape, SmolStr, TensorType, Value};
use tensmith_ops::{AssignVariable, ReadVariable, VarHandle};

pub fn infer_held_types(module: &mut Module) {
    let mut variable_of = FxHashMap::<Value, SmolStr>::default();
    let mut held = FxHashMap::<SmolStr, TensorType>::default();
    for id in module.walk(module.body()) {
        let op = &module[id];
        let access = match (op.operands(), op.results()) {
            (&[handle], &[value]) if module.is::<ReadVariable>(id) => Some((handle, value)),
            (&[handle, value], []) if module.is::<AssignVariable>(id) => Some((handle, value)),
            _ => None,
        };
        if let Some((handle, value)) = access
            && let (Some(name), Some(ty)) = (variable_of.get(&handle), module.tensor_type(value))
        {
            let joined = held.get(name).and_then(|known| known.join(ty));
            held.insert(name.clone(), joined.unwrap_or_else(|| ty.clone()));
        } else if let Some(VarHandle { name, .. }) = module.view(id) {
            variable_of.insert(op.results()[0], name);
        } else if let role @ (Role::Branch | Role::Loop) = op.def().role {
            // A loop gives its handles back where it took them.
            let (passed, carried) = if role == Role::Loop { (0, op.results()) } else { (1, &[][..]) };
            for receivers in op.regions().iter().map(|&region| module.arguments(region)).chain([carried]) {
                for (operand, &receiver) in op.operands().iter().skip(passed).zip(receivers) {
                    variable_of.extend(variable_of.get(operand).cloned().map(|name| (receiver, name)));
                }
            }
        }
    }
    for (handle, name) in variable_of {
        let resource = ElementType::Resource(held.get(&name).cloned().map(Into::into));
        module.set_type(handle, TensorType::new(resource, Shape::scalar()));
    }
}
