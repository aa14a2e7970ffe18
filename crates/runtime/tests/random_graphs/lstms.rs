//! Fused LSTMs in every variety.

use fastrand::Rng;
use tensmith_ir::{Builder, DType, ElementType, Module, NewOp, Position, QuantType, Tensor, TensorType, Type, builtin};
use tensmith_ops::*;
use tensmith_runtime::{Options, Session};

use crate::draw::{pick, random_tensor};

/// A function of one LSTM that keeps its state, and an input for it.
fn random_lstm(rng: &mut Rng, is_hybrid: bool) -> (Module, Tensor) {
    let [batch, time, depth, units, projected] = [3, 6, 9, 20, 9].map(|most| rng.usize(2..=most));
    let [has_input_gate, has_peepholes, has_norms, projects] = [(); 4].map(|()| rng.bool());
    let (kind, time_major, shape) = match rng.u8(..3) {
        0 => (LstmKind::Step, None, vec![batch, depth]),
        1 => (LstmKind::Sequence, Some(true), vec![time, batch, depth]),
        _ => (LstmKind::Sequence, Some(false), vec![batch, time, depth]),
    };
    let (mut module, input) = (Module::default(), random_tensor(rng, &shape, 1.0));
    let function = module.add_function("main", [input.ty().into()]);
    let (argument, width) = (module.arguments(function.body)[0], if projects { projected } else { units });
    let b = &mut Builder::new(&mut module, Position::End(function.body));
    let mut insert = |op: NewOp| {
        let op = b.insert(op);
        b[op].results()[0]
    };
    let absent = insert(NewOp::new(&NO_VALUE).results([Type::None]));
    let state = [width, units]
        .map(|len| insert(NewOp::new(&STATE_TENSOR).results([Tensor::zeros(DType::F32, &[batch, len]).ty().into()])));
    let mut parameter = |is_present: bool, shape: &[usize]| {
        let bytes =
            ElementType::Quantized(QuantType::new(DType::I8, None, vec![0.004 + rng.f64() / 200.0], vec![0]).into());
        let element = if is_hybrid && shape.len() == 2 { bytes } else { DType::F32.into() };
        let tensor = stored(&random_tensor(rng, shape, 0.5), &element).unwrap();
        is_present.then(|| insert(builtin::constant(tensor, TensorType::new(element, shape))))
    };
    let gates = [has_input_gate, true, true, true];
    let parts = LstmOperands {
        input: argument,
        weights: gates.map(|has| parameter(has, &[units, depth])),
        recurrent: gates.map(|has| parameter(has, &[units, width])),
        peepholes: gates.map(|has| parameter(has && has_peepholes, &[units])),
        biases: gates.map(|has| parameter(has, &[units])),
        projection: [parameter(projects, &[width, units]), parameter(projects && has_norms, &[width])],
        state,
        norms: gates.map(|has| parameter(has && has_norms, &[units])),
    };
    let activation = pick(rng, &[Activation::Tanh, Activation::Tanh, Activation::Relu6, Activation::None]);
    let [cell_clip, projection_clip] = [(); 2].map(|()| pick(rng, &[0.0, 0.3]));
    let output =
        b.emit(Lstm { kind, operands: parts.list(absent), activation, cell_clip, projection_clip, time_major });
    function.finish(&mut module, [output.unwrap()]);
    (module, input)
}

#[test]
fn lstms_agree_with_the_reference_from_call_to_call() {
    for seed in 0..120 {
        let (module, input) = random_lstm(&mut Rng::with_seed(seed), seed % 2 == 1);
        let (function, inputs) = (module.function("main").unwrap(), &[input]);
        let (mut reference, mut session) =
            (Interpreter::default(), Session::new(module.clone(), Options::default()).unwrap());
        for _ in 0..2 {
            let expected = reference.call(&module, function, inputs).unwrap().remove(0);
            let (mut cells, mut has_started) = (0, false);
            let mut watcher = |value, shape: &[usize], _: &[f32]| {
                let is_cell = module.uses(value)[0].operand as usize == LstmOperands::STATE[1];
                cells += if is_cell && std::mem::replace(&mut has_started, true) { shape[0] } else { 0 };
            };
            let actual = session.run_watched(function, inputs, &mut watcher).unwrap().remove(0);
            assert_eq!(actual.ty(), expected.ty(), "seed {seed}");
            let errors = actual.to_reals().into_iter().zip(expected.to_reals()).map(|(a, b)| (a - b).abs());
            // A float that lies between two levels may be rounded to the other.
            assert!(errors.fold(0.0, f64::max) < if seed % 2 == 1 { 1e-2 } else { 1e-4 }, "seed {seed}");
            let rows = inputs[0].count() / inputs[0].shape().last().unwrap();
            assert_eq!(cells, rows, "seed {seed}: each step shows its cells");
        }
    }
}
