//! A part of a session's graph as a model of its own.

use bytes::Bytes;
use tensmith_ir::{Attribute, Value};
use tensmith_ops::{AssignVariable, VarHandle};

use super::step::Cut;
use super::{Session, Target};
use crate::error::quoted;
use crate::pipeline::Pipeline;
use crate::{Error, Format, Model, Result};

impl Session {
    /// A model that computes the named `outputs` from the `inputs`, and runs the `targets`. Its variables start from
    /// what they hold now.
    pub fn export(&mut self, inputs: &[Value], outputs: &[(&str, Value)], targets: &[Target]) -> Result<Model> {
        let (names, fetches): (Vec<_>, _) = outputs.iter().map(|&(name, value)| (name.into(), value)).unzip();
        let mut module = self.cut_out(&Cut { feeds: inputs.into(), fetches, targets: targets.into() }, names)?;
        let signature = self.graph.signature(&module).expect("a cut has a signature");
        for names in [signature.inputs, signature.outputs] {
            if (0..names.len()).any(|at| names[..at].contains(&names[at])) {
                return Err(Error::Usage(format!("the names {} repeat; give each tensor its own", quoted(names))));
            }
        }
        let (state, mut stale) = (self.whole.state_mut(), Vec::new());
        for op in module.walk(module.body()) {
            let Some(held) = module.view(op).and_then(|handle: VarHandle| state.variable(&handle.name)) else {
                continue;
            };
            module.attributes_mut(op).set("initial_value", Attribute::Dense(held.clone()));
            // A .tflite file sets its variables in a function of its own.
            let is_initializer = module.functions().any(|it| it != self.graph && Some(it.body) == module[op].parent());
            let uses = module.uses(module[op].results()[0]).iter().map(|at| at.op);
            stale.extend(uses.filter(|&user| is_initializer && module.is::<AssignVariable>(user)));
        }
        stale.into_iter().for_each(|assignment| module.erase(assignment));
        let module = Pipeline::new(&mut |_| {}).import(module, Default::default())?;
        Ok(Model { format: Format::Mlir, source: Bytes::new().into(), module, is_whole: true })
    }
}
