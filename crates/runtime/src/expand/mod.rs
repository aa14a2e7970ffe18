//! Rewrites ops that have no kernel in ones that have.

mod volumes;

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, DType, Module, OpId, Region, Value};
use tensmith_ops::{L2Normalize, LogSoftmax, ReduceKind, Term, formula};

/// Rewrites those of a region that give floats in fixed shapes. Gives the old result for each new one.
pub(crate) fn expand(module: &mut Module, region: Region) -> FxHashMap<Value, Value> {
    let mut replaced = FxHashMap::default();
    for op in module.walk(region) {
        if let Some(result) = volumes::flattened(module, op).or_else(|| normalized(module, op)) {
            replaced.insert(result, module[op].results()[0]);
            module.replace(op, &[result]);
        }
    }
    replaced
}

fn normalized(module: &mut Module, op: OpId) -> Option<Value> {
    let (input, normalize): (_, fn(Term) -> Term) = match (module.view(op), module.view(op)) {
        (Some(LogSoftmax { input }), _) => (input, |x| {
            let lowered = x - of_rows(x, ReduceKind::Max);
            lowered - of_rows(lowered.exp(), ReduceKind::Sum).log()
        }),
        (_, Some(L2Normalize { input })) => {
            (input, |x| x / of_rows(x * x, ReduceKind::Sum).sqrt().max(L2Normalize::LEAST_LENGTH))
        }
        _ => return None,
    };
    let result = module.infer(op, &[]).ok()?.pop()?;
    let has_floats = [&result.element, module.ty(input).element()?] == [&DType::F32.into(); 2];
    result.shape.count().fixed().filter(|&count| has_floats && count > 0)?;
    formula(&mut Builder::before(module, op), |graph| Ok(vec![normalize(graph.term(input))])).ok()?.pop()
}

fn of_rows(x: Term, kind: ReduceKind) -> Term {
    x.reduce(kind, [-1], true)
}
