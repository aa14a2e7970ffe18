//! The same graphs, quantized. Each op is checked on the operands that the runtime gave it, so no error builds up.

use std::collections::HashMap;

use tensmith_ir::{DType, Module, OpId, Tensor, Value};
use tensmith_ops::*;
use tensmith_runtime::{Options, Reuse, Session};

use crate::draw::random_model;
use crate::floats::with_open_shapes;
use crate::quantize::{computing_ops, moves, quantized};

/// Whether the runtime gives the very integers that the reference evaluator does.
fn is_exact(module: &Module, op: OpId, storage: DType) -> bool {
    let exact = ["conv_2d", "depthwise_conv_2d", "transpose_conv", "fully_connected", "add", "sub", "mul", "maximum"];
    let exact_for_bytes = module.is::<Unary>(op)
        || module.is::<Gelu>(op)
        || ["mean", "average_pool_2d"].contains(&&module[op].name()[4..]);
    let reduces_nothing = module.view(op).is_some_and(|Reduce { input, .. }| {
        module.tensor_type(input).unwrap().shape == module.tensor_type(module[op].results()[0]).unwrap().shape
    });
    moves(module, op)
        || exact.contains(&&module[op].name()[4..])
        || (exact_for_bytes && storage.width() == 1 && !reduces_nothing)
}

#[test]
fn each_op_agrees_with_the_reference() {
    let storages = [DType::I8, DType::I8, DType::I16, DType::U8, DType::F32];
    for (seed, storage) in (0..500).zip(storages.into_iter().cycle()) {
        let Some((module, function, input)) = quantized(random_model(seed), seed, storage) else { continue };
        let mut seen = HashMap::from([(module.arguments(function.body)[0], input.clone())]);
        let (mut session, inputs) = (Session::new(module.clone(), Options::default()).unwrap(), &[input]);
        let mut observer = |value, tensor: &Tensor| seen.insert(value, tensor.clone()).and(None);
        let observed = session.run_observed(function, inputs, &mut observer).unwrap();

        let mut reference = Interpreter::default();
        reference.state().rounding = Rounding::Float;
        let tensor = |value: &Value| module.constant(*value).unwrap_or_else(|| &seen[value]).clone();
        for op in computing_ops(&module, function) {
            let operands: Vec<_> = module[op].operands().iter().map(tensor).collect();
            for (expected, result) in reference.run_op(&module, op, &operands).unwrap().iter().zip(module[op].results())
            {
                let (expected, actual) = (expected.to_reals(), tensor(result).to_reals());
                let tolerance = match storage {
                    DType::F32 => 1e-4 * expected.iter().fold(1.0, |peak, x| x.abs().max(peak)),
                    _ => f64::from(!is_exact(&module, op, storage)),
                };
                let wrong = expected.iter().zip(&actual).find(|(a, b)| (*a - *b).abs() > tolerance);
                assert_eq!(wrong, None, "seed {seed}: {} in {storage}", module[op].name());
            }
        }

        // Only fused floats round in another order.
        let first = session.run(function, inputs).unwrap();
        assert!(storage == DType::F32 || first == observed, "seed {seed}: fusion");
        let mut session = Session::new(module.clone(), Options { threads: 2, reuse: Reuse::Once }).unwrap();
        assert!(session.run(function, inputs).unwrap() == first, "seed {seed}: options");
        let (open, caller) = with_open_shapes(module, function);
        let late = Session::new(open, Options::default()).unwrap().run(caller, inputs).unwrap();
        assert!(storage == DType::F32 || late == first, "seed {seed}: open shapes");
    }
}
