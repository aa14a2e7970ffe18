//! Graphs of floats.

use tensmith_ir::{Function, Module, Position, Shape, Tensor, TensorType};
use tensmith_ops::Interpreter;
use tensmith_runtime::{Options, Reuse, Session};

use crate::draw::random_model;

/// The same function, called from one that hides its argument's shape, so that every op is lowered while running.
pub fn with_open_shapes(mut module: Module, callee: Function) -> (Module, Function) {
    let argument = module.arguments(callee.body)[0];
    let results = module.ops(callee.body).flat_map(|op| module[op].results().to_vec());
    let computed: Vec<_> = results.filter(|&value| module.constant(value).is_none()).chain([argument]).collect();
    for value in computed {
        let TensorType { element, shape } = module.tensor_type(value).unwrap().clone();
        module.set_type(value, TensorType::new(element, Shape::unknown(shape.rank())));
    }
    let caller = module.add_function("caller", [module.ty(argument).clone()]);
    let call = tensmith_ir::NewOp::new(&tensmith_ir::builtin::CALL)
        .attribute("callee", tensmith_ir::Attribute::String("main".into()))
        .operands(module.arguments(caller.body).to_vec())
        .results(module.yielded(callee.body).iter().map(|&value| module.ty(value).clone()));
    let call = module.insert(Position::End(caller.body), call);
    let results = module[call].results().to_vec();
    caller.finish(&mut module, results);
    (module, caller)
}

fn assert_close(actual: &[Tensor], expected: &[Tensor], seed: u64, module: &Module) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert_eq!(actual.ty(), expected.ty(), "seed {seed}");
        let tolerance = 1e-4 * expected.to_reals().iter().fold(1.0, |scale, x| x.abs().max(scale));
        let is_close = actual.to_reals().iter().zip(expected.to_reals()).all(|(a, b)| (a - b).abs() <= tolerance);
        assert!(is_close, "seed {seed}: {actual:?} is not {expected:?} in\n{module}");
    }
}

#[test]
fn every_way_of_running_agrees_with_the_reference() {
    for seed in 0..200 {
        let (module, function, input) = random_model(seed);
        let inputs = &[input];
        let expected = Interpreter::default().call(&module, function, inputs).unwrap();
        let mut session = Session::new(module.clone(), Options::default()).unwrap();
        let first = session.run(function, inputs).unwrap();
        assert_close(&first, &expected, seed, &module);
        assert_eq!(session.run(function, inputs).unwrap(), first, "seed {seed}");
        assert_close(&session.run_observed(function, inputs, &mut |_, _| None).unwrap(), &expected, seed, &module);
        for (threads, reuse) in [(1, Reuse::Once), (2, Reuse::Once), (2, Reuse::Repeated)] {
            let mut session = Session::new(module.clone(), Options { threads, reuse }).unwrap();
            assert_eq!(session.run(function, inputs).unwrap(), first, "seed {seed}, {threads} threads, {reuse:?}");
        }
        let (open, caller) = with_open_shapes(module.clone(), function);
        assert_close(
            &Session::new(open, Options::default()).unwrap().run(caller, inputs).unwrap(),
            &expected,
            seed,
            &module,
        );
    }
}
