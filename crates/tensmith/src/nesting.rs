//! The limit on loops within loops. Lowering tries each body more than once, so its time multiplies with each level.

use rustc_hash::FxHashMap;
use tensmith_ir::{Attribute, Diagnostic, Module, OpId, Region, Role, op_error};

const MAX_LOOPS: usize = 8;
/// Each front end refuses deeper regions and functions by itself.
const MAX_FOLLOWED: usize = 128;

/// Refuses a module, in any dialect, whose loops nest too deep.
pub(crate) fn check_loops(module: &Module) -> Result<(), Diagnostic> {
    let functions = module.functions().map(|function| (function.name(module), function.body)).collect();
    let mut search = Search { module, functions, depths: FxHashMap::default() };
    module.functions().try_for_each(|function| search.depth(function.body, 0).map(drop))
}

struct Search<'m> {
    module: &'m Module,
    functions: FxHashMap<&'m str, Region>,
    depths: FxHashMap<Region, usize>,
}

impl Search<'_> {
    /// How deep the loops of a region nest.
    fn depth(&mut self, region: Region, followed: usize) -> Result<usize, Diagnostic> {
        if followed > MAX_FOLLOWED || self.depths.contains_key(&region) {
            return Ok(self.depths.get(&region).copied().unwrap_or(0));
        }
        self.depths.insert(region, 0);
        let (module, mut deepest) = (self.module, 0);
        for op in module.ops(region) {
            for body in self.bodies(op) {
                deepest = deepest.max(self.depth(body, followed + 1)? + usize::from(is_loop(module, op)));
            }
            if deepest > MAX_LOOPS {
                return Err(module.diagnose(op, op_error!("its loops nest more than {MAX_LOOPS} deep")));
            }
        }
        self.depths.insert(region, deepest);
        Ok(deepest)
    }

    /// An op's regions, and those of the functions that it names.
    fn bodies(&self, op: OpId) -> Vec<Region> {
        let attributes = self.module[op].attributes().iter().map(|(_, attribute)| attribute);
        let entries = attributes.flat_map(|attribute| attribute.as_list().unwrap_or(std::slice::from_ref(attribute)));
        let names = entries.filter(|entry| matches!(entry, Attribute::Symbol(_))).filter_map(Attribute::as_str);
        names.filter_map(|name| self.functions.get(name)).chain(self.module[op].regions()).copied().collect()
    }
}

fn is_loop(module: &Module, op: OpId) -> bool {
    let name = module[op].name();
    module[op].def().role == Role::Loop || name.contains("While") || name.ends_with(".while")
}
