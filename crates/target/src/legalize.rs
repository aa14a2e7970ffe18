//! Rewrites a module until a target takes every op.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, attempt};
use tensmith_ir::{DType, Diagnostic, Location, Module, Role, SmolStr, op_error};

use crate::repair::{self, rank, types};
use crate::{Misfit, Target, decompose};

/// How many repairs of repairs one op may take.
const MAX_DEPTH: usize = 16;

/// An op that a target does not take, and what was put in its place.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Repair {
    pub op: SmolStr,
    pub location: Location,
    pub misfit: Misfit,
    /// These may have been repaired in turn.
    pub replacements: Vec<SmolStr>,
}

/// Rewrites each op that `target` does not take into ops that it does, and tells which those were.
///
/// # Errors
///
/// Lists every op for which there is no such form.
pub fn legalize(module: &mut Module, target: &Target) -> Result<Vec<Repair>, Vec<Diagnostic>> {
    let mut pending: Vec<_> = module.walk(module.body()).into_iter().rev().map(|op| (op, 0)).collect();
    let (mut repairs, mut faults) = (Vec::new(), Vec::new());
    while let Some((op, depth)) = pending.pop() {
        if module[op].parent().is_none() || module.is_dead(op) {
            continue;
        }
        if let Ok(new) = attempt(module, op, repair::fold_empty_tensors) {
            pending.extend(new.into_iter().rev().map(|op| (op, depth)));
            continue;
        }
        let Some(misfit) = target.misfit(module, op) else { continue };
        let repair = |rw: &mut Rewriter| rw.matches(depth < MAX_DEPTH).and_then(|()| fit(rw, target, misfit.clone()));
        let (name, location) = (module[op].name().into(), module[op].location().clone());
        match attempt(module, op, repair) {
            Ok(new) => {
                let computed = new.iter().map(|&op| &module[op]).filter(|op| op.def().role != Role::Constant);
                let replacements = computed.map(|op| op.name().into()).collect();
                repairs.push(Repair { op: name, location, misfit, replacements });
                pending.extend(new.into_iter().rev().map(|op| (op, depth + 1)));
            }
            Err(decline) => {
                let why = match decline {
                    Decline::NoMatch => String::new(),
                    Decline::Because(reason) => format!(" ({reason})"),
                    Decline::Invalid(error) => format!(" ({error})"),
                };
                faults.push(module.diagnose(op, op_error!("{} {misfit}{why}", target.name)));
            }
        }
    }
    if faults.is_empty() { Ok(repairs) } else { Err(faults) }
}

fn fit(rw: &mut Rewriter, target: &Target, misfit: Misfit) -> Rewrite {
    if target.widens_quantized && rw.is_quantized(rw.root()) {
        return types::dequantize(rw);
    }
    rw.require(!rw.is_quantized(rw.root()), "it is quantized, so any other form would round differently")?;
    let support = target.support(rw[rw.root()].name());
    match (misfit, support) {
        (Misfit::Unmet(need), Some(support)) => need.meet(rw, support),
        (Misfit::Type(DType::String), Some(support)) => types::move_indices(rw, support),
        (Misfit::Type(dtype), Some(support)) => types::reinterpret(rw, support, dtype)
            .or_else(|_| decompose::apply(rw))
            .or_else(|declined| types::widen(rw, support, dtype).map_err(|_| declined)),
        (Misfit::Rank(_), _) => repair::apply_first(rw, rank::RULES).or_else(|_| decompose::apply(rw)),
        (Misfit::Absent, _) => decompose::apply_to_absent(rw),
        _ => decompose::apply(rw),
    }
}
