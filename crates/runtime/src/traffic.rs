//! Decides which values pass between a region's arena and the registers.
//!
//! A node's result lives in the arena. Every other value is a tensor in a register, and a node's result is copied to
//! one if anything but a node of the same region reads it. What a loop carries from nodes to nodes stays in the arenas.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{DType, Module, Region, Role, Value};

use crate::lower::is_modest;
use crate::registers::Registers;
use crate::schedule::Step;

/// An argument or a result of a loop's region that lives in the arena alone.
#[derive(Clone, PartialEq)]
pub(crate) struct Resident {
    pub value: Value,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Resident {
    fn new(module: &Module, value: Value) -> Option<Resident> {
        let ty = module.tensor_type(value)?;
        let (dtype, shape) = (ty.element.storage().filter(|&dtype| dtype != DType::String)?, ty.shape.fixed()?);
        is_modest(&shape).then_some(Resident { value, dtype, shape })
    }

    pub fn is_like(&self, other: &Resident) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
    }

    pub fn byte_len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.width()
    }
}

/// For each argument and each result of a region, whether it is resident.
pub(crate) struct Ends {
    pub arguments: Vec<Option<Resident>>,
    pub results: Vec<Option<Resident>>,
}

impl Ends {
    /// `in_registers` are the values that ops on registers touch.
    fn new(module: &Module, region: Region, steps: &[Step], in_registers: &FxHashSet<Value>) -> Ends {
        let (arguments, results) = (module.arguments(region), module.yielded(region));
        let mut ends = Ends { arguments: vec![None; arguments.len()], results: vec![None; results.len()] };
        let Some(owner) = module.owner(region).filter(|&owner| module[owner].def().role == Role::Loop) else {
            return ends;
        };
        let argument = |&value: &Value| {
            Resident::new(module, value).filter(|_| !in_registers.contains(&value) && !results.contains(&value))
        };
        let result = |&value: &Value| {
            steps.iter().find_map(|step| match step {
                Step::Node(node) if node.output == value => {
                    Some(Resident { value, dtype: node.dtype, shape: node.shape.clone() })
                }
                _ => None,
            })
        };
        (ends.arguments, ends.results) =
            (arguments.iter().map(argument).collect(), results.iter().map(result).collect());
        // A body's result becomes its argument, so the two live alike.
        if module[owner].regions().last() == Some(&region) {
            for (argument, result) in ends.arguments.iter_mut().zip(&mut ends.results) {
                if !argument.as_ref().zip(result.as_ref()).is_some_and(|(a, b)| a.is_like(b)) {
                    (*argument, *result) = (None, None);
                }
            }
        }
        ends
    }
}

/// Adds the steps that ready registers for nodes, fill them from the arena, and empty the region's own after their last
/// use. Constants are readied at once.
pub(crate) fn add_traffic(
    module: &Module,
    region: Region,
    steps: Vec<Step>,
    registers: &mut Registers,
) -> (Vec<Step>, Ends) {
    let (mut exported, mut last_uses) = (FxHashSet::default(), FxHashMap::default());
    for (index, step) in steps.iter().enumerate() {
        for op in step.ops() {
            for value in module.inputs(op).chain(module[op].results().iter().copied()) {
                exported.insert(value);
                last_uses.insert(value, index);
            }
        }
        last_uses.extend(step.arena_values().into_iter().map(|value| (value, index)));
    }
    let ends = Ends::new(module, region, &steps, &exported);
    for (result, _) in module.yielded(region).iter().zip(&ends.results).filter(|(_, resident)| resident.is_none()) {
        exported.insert(*result);
        last_uses.remove(result);
    }
    let mut in_arena: FxHashSet<Value> = ends.arguments.iter().flatten().map(|resident| resident.value).collect();
    let is_held =
        |value: Value| exported.contains(&value) || (module.producer(value).is_none() && !in_arena.contains(&value));
    let is_temporary = |value: Value| module.home(value) == Some(region) && module.constant(value).is_none();
    let mut releases: Vec<_> =
        last_uses.into_iter().filter(|&(value, _)| is_held(value) && is_temporary(value)).collect();
    releases.sort_unstable_by_key(|&(value, index)| Reverse((index, value)));

    let (mut all, mut imported) = (Vec::new(), FxHashSet::default());
    for (index, step) in steps.into_iter().enumerate() {
        let mut export = None;
        if let Step::Node(node) = &step {
            let alignment = node.alignment();
            for input in
                node.inputs().into_iter().filter(|it| !in_arena.contains(it) && imported.insert((*it, alignment)))
            {
                match module.constant(input) {
                    Some(_) => registers.make_readable(input, alignment),
                    None => all.push(Step::Import(input, alignment)),
                }
            }
            in_arena.insert(node.output);
            export = exported.contains(&node.output).then(|| Step::Export(node.output, node.dtype, node.shape.clone()));
        }
        all.extend([step].into_iter().chain(export));
        while let Some((value, _)) = releases.pop_if(|(_, last_use)| *last_use == index) {
            all.push(Step::Release(value));
        }
    }
    (all, ends)
}
