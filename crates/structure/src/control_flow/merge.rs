//! Merging the `tf.IfRegion` ops that test the same value. The merging is that of a conversion.

use tensmith_ir::{Attribute, Attributes, Diagnostic, Footprint, Module, OpId};
use tensmith_passes::{Branches, merge_branches};

use crate::dialect::is_stateless;
use crate::{Resource, State};

/// The attributes that say where an op runs.
const PLACEMENT: [&str; 3] = ["device", "_replication_info", "_xla_outside_compilation"];

pub fn merge_control_flow(module: &mut Module) -> Result<(), Diagnostic> {
    merge_branches(module, &State::of(module));
    Ok(())
}

impl Branches for State {
    type Resource = Resource;

    fn kind(&self, module: &Module, op: OpId) -> Option<Attributes> {
        let placement =
            PLACEMENT.into_iter().filter_map(|name| Some((name, module[op].attributes().get(name)?.clone())));
        (module[op].name() == "tf.IfRegion").then(|| placement.collect())
    }

    fn footprint(&self, module: &Module, op: OpId) -> Footprint<Resource> {
        State::footprint(self, module, op)
    }

    fn attributes(&self, module: &Module, branches: &[OpId]) -> Attributes {
        let mut attributes = module[branches[0]].attributes().clone();
        attributes.remove("_output_shapes");
        attributes.set("is_stateless", Attribute::Bool(branches.iter().all(|&branch| is_stateless(&module[branch]))));
        attributes
    }
}
