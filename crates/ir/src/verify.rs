//! Checks that a module is well formed.

use rustc_hash::FxHashMap;

use crate::{Diagnostic, Function, Module, OpId, OpResult, Region, Role, Type, Value, ensure, op_error};

/// Lists every op that breaks a rule: values are defined before they are read, terminators end their regions, calls
/// fit their callees, constants fit their types, and each op with a typed view passes its own inference.
pub fn verify(module: &Module) -> Result<(), Vec<Diagnostic>> {
    check(module, true)
}

/// Like [`verify`], but without inference: for passes that move ops and never ask what they compute.
pub fn verify_structure(module: &Module) -> Result<(), Vec<Diagnostic>> {
    check(module, false)
}

fn check(module: &Module, infers: bool) -> Result<(), Vec<Diagnostic>> {
    let mut verifier = Verifier {
        module,
        infers,
        functions: module.functions().map(|function| (function.name(module), function)).collect(),
        visible: vec![false; module.value_bound()],
        faults: Vec::new(),
    };
    verifier.region(module.body());
    if verifier.faults.is_empty() { Ok(()) } else { Err(verifier.faults) }
}

struct Verifier<'m> {
    module: &'m Module,
    infers: bool,
    functions: FxHashMap<&'m str, Function>,
    visible: Vec<bool>,
    faults: Vec<Diagnostic>,
}

impl Verifier<'_> {
    fn region(&mut self, region: Region) {
        let module = self.module;
        self.show(module.arguments(region), true);
        for op in module.ops(region) {
            if let Err(cause) = self.op(op, region) {
                self.faults.push(module.diagnose(op, cause));
            }
            module[op].regions().iter().for_each(|&nested| self.region(nested));
            self.show(module[op].results(), true);
        }
        self.show(module.arguments(region), false);
        module.ops(region).for_each(|op| self.show(module[op].results(), false));
    }

    fn show(&mut self, values: &[Value], visible: bool) {
        values.iter().for_each(|value| self.visible[value.index()] = visible);
    }

    fn op(&self, op: OpId, region: Region) -> OpResult<()> {
        let module = self.module;
        for (index, operand) in module[op].operands().iter().enumerate() {
            ensure!(self.visible[operand.index()], "operand {index} is not defined ahead of it");
        }
        match module[op].def().role {
            Role::Terminator => ensure!(module.last_op(region) == Some(op), "it is not the last op of its region"),
            Role::Constant => self.constant(op)?,
            Role::Call { .. } if self.is_at_top_level(op) => self.call(op)?,
            Role::Function | Role::Branch | Role::Loop => {
                let ends = |&region: &Region| module.last_op(region) == module.terminator(region);
                ensure!(module[op].regions().iter().all(ends), "one of its regions has no terminator");
            }
            _ => {}
        }
        let is_ranked = |&value: &Value| !matches!(module.ty(value), Type::Unranked(_));
        if self.infers && module[op].def().semantics.is_some() && module[op].operands().iter().all(is_ranked) {
            module.infer(op, &[])?;
        }
        Ok(())
    }

    fn constant(&self, op: OpId) -> OpResult<()> {
        let &[result] = self.module[op].results() else { return Err(op_error!("it needs one result")) };
        if let Some(tensor) = self.module.constant(result) {
            let declared = self.module.ty(result).refined_by(&tensor.ty());
            let fits = declared.is_some_and(|ty| ty.element.storage() == Some(tensor.dtype()));
            ensure!(fits, "its value is {}, which is not its result's type", tensor.ty());
        }
        Ok(())
    }

    fn call(&self, op: OpId) -> OpResult<()> {
        let module = self.module;
        let name = module.callee(op).ok_or_else(|| op_error!("it names no function"))?;
        let callee = self.functions.get(name).ok_or_else(|| op_error!("the module has no function `{name}`"))?;
        let (takes, gives) = (module.arguments(callee.body).len(), module.yielded(callee.body).len());
        let fits = (takes, gives) == (module[op].operands().len(), module[op].results().len());
        let is_external = module.last_op(callee.body).is_none();
        ensure!(fits || is_external, "`{name}` takes {takes} values and gives {gives}");
        Ok(())
    }

    /// Whether an op is outside any nested module, whose functions have names of their own.
    fn is_at_top_level(&self, op: OpId) -> bool {
        let owners = std::iter::successors(Some(op), |&op| self.module.parent_op(op));
        owners.filter(|&op| self.module[op].is(&crate::builtin::MODULE)).count() == 1
    }
}
