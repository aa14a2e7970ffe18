//! The last step before a .tflite file: what core keeps implicit, LiteRT needs spelt out.

use rustc_hash::FxHashSet;
use tensmith_ir::{Builder, Diagnostic, Module, OpId, OpView, Position, Role, Type, Use, Value, ValueMap};
use tensmith_ops::{Emit, Hashtable, Lstm, LstmOperands, STATE_TENSOR, Transpose, VarHandle};

use crate::{in_place, initializer, repeated_read, stale_shape};

/// Passes regions what they capture, and moves the initial contents of variables and tables into a function that runs
/// once. No pass may follow.
pub fn finish(module: &mut Module) -> Result<(), Diagnostic> {
    // Inner regions go first, so that what they capture becomes a capture of those around them.
    for op in module.walk(module.body()).into_iter().rev() {
        if matches!(module[op].def().role, Role::Branch | Role::Loop) {
            isolate(module, op);
        } else if module.is::<Lstm>(op) {
            copy_state(module, op);
        }
    }
    let steps =
        [initializer::add, initializer::number_tables, repeated_read::guard, stale_shape::guard, in_place::guard];
    steps.iter().try_for_each(|step| step(module)).map_err(|cause| module.diagnose(module.root(), cause))
}

/// Leaves an op's regions no capture but constants. A handle is made again inside.
fn isolate(module: &mut Module, op: OpId) {
    let (regions, mut seen) = (module[op].regions().to_vec(), FxHashSet::default());
    let captured = regions.iter().flat_map(|&region| module.captures(region));
    let captured: Vec<Value> = captured
        .filter(|&value| module.constant(value).is_none() && *module.ty(value) != Type::None && seen.insert(value))
        .collect();
    let handle = |module: &Module, value| {
        module.producer(value).filter(|&op| module.is::<VarHandle>(op) || module.is::<Hashtable>(op))
    };
    let passed: Vec<Value> = captured.iter().copied().filter(|&value| handle(module, value).is_none()).collect();
    for &region in &regions {
        let (mut map, inner) = (ValueMap::default(), module.walk(region));
        for value in module.captures(region) {
            if let Some(handle) = handle(module, value) {
                module.clone_op(handle, Position::Before(inner[0]), &mut map);
            }
        }
        let arguments: Vec<Value> =
            passed.iter().map(|&value| module.add_argument(region, module.ty(value).clone())).collect();
        map.bind(&passed, &arguments);
        for inner in inner {
            let is_next_turn = module[op].def().role == Role::Loop && module.terminator(regions[1]) == Some(inner);
            let own = module[inner].operands().iter().map(|&value| map.get(value));
            let operands: Vec<Value> = own.chain(arguments.iter().copied().filter(|_| is_next_turn)).collect();
            module.set_operands(inner, operands);
        }
    }
    module.set_operands(op, [module[op].operands(), &passed].concat());
    if module[op].def().role == Role::Loop {
        for value in passed {
            module.add_result(op, module.ty(value).clone());
        }
    }
}

/// LiteRT overwrites an LSTM's state, and keeps it for the next call. Unless that is meant, the LSTM gets copies of its
/// own, made anew in each call. A transpose makes them: LiteRT would reshape a constant only once.
fn copy_state(module: &mut Module, op: OpId) {
    for at in LstmOperands::STATE {
        let input = module[op].operands()[at];
        if module.producer(input).is_some_and(|state| module[state].is(&STATE_TENSOR)) {
            continue;
        }
        let (ty, mut b) = (module.ty(input).clone(), Builder::before(module, op));
        let order = b.ints(0..ty.as_tensor().map_or(0, |ty| ty.shape.rank() as i64));
        let copy = b.insert(Transpose { input, order }.write().results([ty]));
        module.set_operand(Use { op, operand: at as u32 }, module[copy].results()[0]);
    }
}
