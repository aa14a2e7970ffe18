//! Making a function of each run of ops that have the same device and inference type.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Attribute, Attributes, Diagnostic, Effects, Module, Op, OpId, Order, Outlined, Position, Region};

use super::INTERFACE;
use crate::dialect::{is_constant, text};
use crate::symbols::{Symbols, call};

const DEVICE: &str = "tac.device";
const INFERENCE_TYPE: &str = "tac.inference_type";
const COMPILER_VERSION: &str = "tac.delegate_compiler_version";
const HOST: &str = "CPU";

pub fn raise_target_subgraphs(module: &mut Module, skips_host: bool, ignores_types: bool) -> Result<(), Diagnostic> {
    let interface = |op| text(&module[op], INTERFACE).map(String::from);
    let taken = module.functions().filter_map(|function| interface(function.op)).collect();
    let functions = Vec::from_iter(module.functions().filter(|function| interface(function.op).is_none()));
    let mut raiser =
        Raiser { symbols: Symbols::of(module), ignores_types, taken, count: 0, calls: FxHashMap::default() };
    functions.into_iter().for_each(|function| raiser.region(module, function.body, skips_host));
    Ok(())
}

struct Raiser {
    symbols: Symbols,
    ignores_types: bool,
    /// The names of the interfaces that were there before.
    taken: FxHashSet<String>,
    count: usize,
    /// The effects of the calls that have been made.
    calls: FxHashMap<OpId, Effects>,
}

impl Raiser {
    /// The device of an op that is yet to be raised, and its inference type if that matters.
    fn site<'m>(&self, op: &'m Op) -> Option<(&'m str, &'m str)> {
        let (device, ty) = text(op, DEVICE).zip(text(op, INFERENCE_TYPE)).filter(|_| text(op, INTERFACE).is_none())?;
        Some((device, if self.ignores_types { "" } else { ty }))
    }

    fn effects(&self, module: &Module, op: OpId) -> Effects {
        let own = || if is_constant(&module[op]) { Effects::Pure } else { module.effects(op) };
        self.calls.get(&op).copied().unwrap_or_else(own)
    }

    /// Accelerators go first, so that it is the host's runs that are cut where two sites need each other.
    fn region(&mut self, module: &mut Module, region: Region, skips_host: bool) {
        let mut seen = FxHashSet::default();
        let sites = module.ops(region).filter_map(|op| self.site(&module[op])).filter(|&site| seen.insert(site));
        let mut sites = Vec::from_iter(sites.map(|(device, ty)| (device.to_owned(), ty.to_owned())));
        sites.sort_by_key(|(device, _)| device == HOST);
        for (device, ty) in sites.iter().filter(|(device, _)| !skips_host || device != HOST) {
            let order = Order::of(module, module.ops(region), |op| self.effects(module, op).into());
            let end = module.last_op(region);
            let is_member = |module: &Module, op| Some(op) != end && self.site(&module[op]) == Some((device, ty));
            for run in module.gather(&order, is_member) {
                let body = self.raise(module, &run);
                // An accelerator takes an op whole. In the host's loops and branches, only accelerators' ops are raised.
                if device == HOST {
                    self.nested(module, body, true);
                }
            }
        }
        self.nested(module, region, skips_host);
    }

    fn nested(&mut self, module: &mut Module, region: Region, skips_host: bool) {
        let nested = Vec::from_iter(module.ops(region).flat_map(|op| module[op].regions()).copied());
        nested.into_iter().for_each(|nested| self.region(module, nested, skips_host));
    }

    /// Puts a call in place of ops that stand side by side, and gives the body of its function.
    fn raise(&mut self, module: &mut Module, ops: &[OpId]) -> Region {
        let (first, position) = (module[ops[0]].clone(), module.after(ops[ops.len() - 1]));
        let effects = ops.iter().map(|&op| self.effects(module, op)).fold(Effects::Pure, Effects::max);
        let Outlined { region, inputs, outputs } = module.outline(ops, |_, _| true);

        let interface = self.next_interface();
        let [device, ty] = [DEVICE, INFERENCE_TYPE].map(|key| text(&first, key).unwrap_or_default());
        let name = format!("{interface}_{device}_{ty}");
        let marks = [(DEVICE, device), (INFERENCE_TYPE, ty), (INTERFACE, &interface)];
        let marks = Attributes::from_iter(marks.map(|(key, value)| (key, Attribute::String(value.into()))));
        let function = self.symbols.define(module, Position::End(module.body()), &name, region, &outputs);
        if let Some(version) = ops.iter().find_map(|&op| module[op].attributes().get(COMPILER_VERSION)).cloned() {
            module.attributes_mut(function.op).set(COMPILER_VERSION, version);
        }
        let call = module.insert(position, call(module, function, inputs).at(first.location().clone()));
        for (key, mark) in marks.iter() {
            [function.op, call].into_iter().for_each(|op| module.attributes_mut(op).set(key, mark.clone()));
        }
        let results = module[call].results().to_vec();
        module.replace_uses_outside(region, &outputs, &results);
        self.calls.insert(call, effects);
        region
    }

    fn next_interface(&mut self) -> String {
        loop {
            let name = format!("func_{}", self.count);
            self.count += 1;
            if !self.taken.contains(&name) {
                return name;
            }
        }
    }
}
