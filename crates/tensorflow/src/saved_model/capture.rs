//! Loads the variables and constants that signatures capture.
//!
//! They are identified by their ids in the object graph and never by name, which two variables can share.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Attribute, ElementType, Location, NewOp, OpName, Shape, Tensor, TensorType, builtin};

use super::Program;
use crate::bundle::Checkpoint;
use crate::error::{Fault, malformed};
use crate::proto::{self, Attr, Object, ObjectKind};
use crate::{ReadError, dialect, tensor};

/// For each captured variable and constant, the op that gives it.
pub struct Captures(FxHashMap<u32, NewOp>);

impl Captures {
    /// Loads the objects with these `ids`. The checkpoint in `folder` is opened only if one is a variable.
    pub fn load(program: &Program, ids: impl Iterator<Item = u32>, folder: &Path) -> Result<Self, ReadError> {
        let mut ops = FxHashMap::default();
        let mut variables = Vec::new();
        let mut names = FxHashSet::default();
        for id in ids.collect::<BTreeSet<_>>() {
            let located = |fault: Fault| fault.at(format!("object {id}"));
            let op = match kind(program, id).map_err(located)? {
                Some(ObjectKind::Variable(proto::Variable { mut name })) => {
                    while !names.insert(name.clone()) {
                        name = format!("{name}_{id}");
                    }
                    variables.push((id, name));
                    continue;
                }
                Some(ObjectKind::Constant(node)) => constant(program, &node.name).map_err(located)?,
                None => continue,
            };
            ops.insert(id, op);
        }
        if !variables.is_empty() {
            let values =
                Checkpoint::open(folder)?.read_objects(variables.iter().map(|(id, name)| (*id, name.as_str())))?;
            ops.extend(variables.iter().zip(values).map(|((id, name), value)| (*id, variable(name, value))));
        }
        Ok(Self(ops))
    }

    /// The op that gives the object `id`, if it is a variable or a constant. Only a variable has a location of its own.
    pub fn op(&self, id: u32) -> Option<&NewOp> {
        self.0.get(&id)
    }
}

fn kind(program: &Program, id: u32) -> Result<Option<ObjectKind>, Fault> {
    let object =
        program.objects.objects.get(id as usize).ok_or_else(|| malformed!("it is captured, but does not exist"))?;
    Ok(proto::decode::<Object>(object)?.kind)
}

fn constant(program: &Program, node: &[u8]) -> Result<NewOp, Fault> {
    let Some(Attr::Tensor(stored)) = program.node(node)?.attr(b"value")? else {
        return Err(malformed!("its node holds no tensor"));
    };
    let value = tensor::constant(&stored)?;
    let ty = value.ty();
    Ok(builtin::constant(value, ty))
}

fn variable(name: &str, value: Tensor) -> NewOp {
    let handle = TensorType::new(ElementType::Resource(Some(value.ty().into())), Shape::scalar());
    NewOp::new(OpName::resolve("tf.VarHandleOp", &[dialect]))
        .results([handle.into()])
        .attribute("shared_name", Attribute::String(name.into()))
        .attribute("initial_value", Attribute::Dense(value))
        .at(Location::named(name))
}
