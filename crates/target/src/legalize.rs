//! Rewrites a module until a target takes every op.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, attempt};
use tensmith_ir::{DType, Diagnostic, Location, Module, OpId, Role, SmolStr, op_error};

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

/// Rewrites each op that `target` does not take into ops that it does, and tells which those were. An op that
/// one of its delegates would take in another form gets that form.
///
/// # Errors
///
/// Lists every op for which there is no such form, unless the target has a host to leave those to.
pub fn legalize(module: &mut Module, target: &Target) -> Result<Vec<Repair>, Vec<Diagnostic>> {
    let (mut repairs, ops) = (Vec::new(), module.walk(module.body()));
    let faults = Vec::from_iter(ops.into_iter().flat_map(|op| legalize_op(module, target, op, &mut repairs)));
    if !faults.is_empty() && !target.has_host() {
        return Err(faults);
    }
    crate::partition::adapt(module, target, &mut repairs);
    Ok(repairs)
}

/// Rewrites one op, and whatever takes its place. Gives those of them that have no form which the target takes.
pub(crate) fn legalize_op(
    module: &mut Module,
    target: &Target,
    op: OpId,
    repairs: &mut Vec<Repair>,
) -> Vec<Diagnostic> {
    let (mut pending, mut faults) = (vec![(op, 0)], Vec::new());
    while let Some((op, depth)) = pending.pop() {
        if module[op].parent().is_none() || module.is_dead(op) || target.unheld(module, op).is_some() {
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
    faults
}

fn fit(rw: &mut Rewriter, target: &Target, misfit: Misfit) -> Rewrite {
    if target.widens_quantized && rw.is_quantized(rw.root()) {
        return types::dequantize(rw);
    }
    rw.require(!rw.is_quantized(rw.root()), "it is quantized, so any other form would round differently")?;
    let support = target.support(rw[rw.root()].name());
    match (misfit, support) {
        (Misfit::Unmet(need), Some(support)) => need.meet(rw, support),
        (Misfit::Breaks(condition), _) => condition.meet(rw),
        (Misfit::Type(DType::String), Some(support)) => types::move_indices(rw, support),
        (Misfit::Type(dtype), Some(support)) => types::reinterpret(rw, support, dtype)
            .or_else(|_| decompose::apply(rw))
            .or_else(|declined| types::widen(rw, support, dtype).map_err(|_| declined)),
        (Misfit::Rank(_), _) => repair::apply_first(rw, rank::RULES).or_else(|_| decompose::apply(rw)),
        (Misfit::Absent, _) => (target.stand_in)(rw),
        _ => decompose::apply(rw),
    }
}
