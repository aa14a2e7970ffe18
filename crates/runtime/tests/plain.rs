//! Comparisons, selects, casts, gathers and arithmetic on integers, in any broadcast, against the reference evaluator.

use std::time::Duration;

use fastrand::Rng;
use tensmith_ir::{Builder, DType, Module, OpResult, Position, Tensor, Value};
use tensmith_ops::*;
use tensmith_runtime::{Options, Session};

const TYPES: [DType; 7] = [DType::Bool, DType::U8, DType::I8, DType::I16, DType::I32, DType::I64, DType::F32];

fn drawn(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    const SPECIAL: [f64; 8] = [f64::NAN, f64::INFINITY, -0.0, 2.5, -2.5, 3e9, -2147483648.0, -1e19];
    let is_tame = rng.bool();
    let mut number = || match rng.usize(..4 * SPECIAL.len()) {
        _ if is_tame => rng.i32(1..9).into(),
        at => SPECIAL.get(at).copied().unwrap_or_else(|| rng.i32(-4..5).into()),
    };
    Tensor::from_reals(dtype, shape, (0..shape.iter().product()).map(|_: usize| number()))
}

/// Shapes that broadcast. Some have rows that are longer than a piece of copies.
fn shapes<const N: usize>(rng: &mut Rng) -> [Vec<usize>; N] {
    let whole = [rng.usize(1..4), rng.usize(1..4), rng.choice([1, 5, 300]).unwrap()];
    [(); N].map(|()| {
        whole[rng.usize(..=3).saturating_sub(1)..].iter().map(|&size| if rng.u8(..3) == 0 { 1 } else { size }).collect()
    })
}

/// Checks that the runtime gives what the reference evaluator does, or fails too. Tells whether kernels alone did so.
fn agrees(inputs: &[Tensor], write: impl FnOnce(&mut Builder, &[Value]) -> OpResult<Value>) -> bool {
    let mut module = Module::default();
    let function = module.add_function("main", inputs.iter().map(|input| input.ty().into()));
    let arguments = module.arguments(function.body).to_vec();
    let result = write(&mut Builder::new(&mut module, Position::End(function.body)), &arguments).unwrap();
    function.finish(&mut module, [result]);
    let mut session = Session::new(module.clone(), Options::default()).unwrap();
    let (found, expected) = (session.run(function, inputs), Interpreter::default().call(&module, function, inputs));
    assert_eq!(found.is_ok(), expected.is_ok(), "{inputs:?} in {module}");
    let (Ok(found), Ok(expected)) = (found, expected) else { return false };
    let is_close =
        |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-5 * b.abs().max(1.0);
    let (found, expected) = (&found[0], &expected[0]);
    let has_floats = found.ty() == expected.ty() && found.dtype() == DType::F32;
    let is_right =
        found == expected || (has_floats && found.to_reals().into_iter().zip(expected.to_reals()).all(is_close));
    assert!(is_right, "{found:?} is not {expected:?}, for {inputs:?} in {module}");
    session.profile(function, inputs, Duration::ZERO).unwrap().iter().all(|layer| layer.kernel != "reference")
}

#[test]
fn functions_of_two_operands() {
    let rng = &mut Rng::with_seed(0);
    for &kind in BinaryKind::ALL {
        let mut has_kernel = false;
        for dtype in [DType::Bool, DType::I32, DType::I64, DType::F32].repeat(8) {
            let inputs = shapes::<2>(rng).map(|shape| drawn(rng, dtype, &shape));
            has_kernel |= agrees(&inputs, |b, x| b.emit(Binary::new(kind, x[0], x[1])));
        }
        assert!(has_kernel || kind == BinaryKind::Atan2, "{kind:?} has no kernel");
    }
}

#[test]
fn casts_and_selects() {
    let rng = &mut Rng::with_seed(1);
    for (from, to) in TYPES.into_iter().flat_map(|from| TYPES.map(|to| (from, to))) {
        let [condition, on_true, on_false] = shapes(rng);
        let inputs = [drawn(rng, DType::Bool, &condition), drawn(rng, from, &on_true), drawn(rng, from, &on_false)];
        assert!(agrees(&inputs, |b, x| b.emit(Cast { input: x[1], to: to.into() })));
        assert!(agrees(&inputs, |b, x| {
            let condition = b.unary(UnaryKind::LogicalNot, x[0])?;
            b.emit(Select { condition, on_true: x[1], on_false: x[2] })
        }));
        let inputs = [drawn(rng, DType::Bool, &[3]), drawn(rng, from, &[3, 3]), drawn(rng, from, &[3, 3])];
        assert!(agrees(&inputs, |b, x| b.emit(SelectRows { condition: x[0], on_true: x[1], on_false: x[2] })));
    }
}

#[test]
fn gathers_in_batches() {
    let (rng, shape) = (&mut Rng::with_seed(2), [2, 3, 4, 5]);
    for (axis, batch) in (0..4).flat_map(|axis| (0..=axis).map(move |batch| (axis, batch))) {
        let picks = [&shape[..batch], &[7]].concat();
        let indices = (0..picks.iter().product()).map(|_: usize| rng.i128(0..shape[axis] as i128));
        let inputs = [Tensor::from_ints(DType::I32, &picks, indices), drawn(rng, DType::F32, &shape)];
        let (axis, batch_dims) = (axis as i32, batch as i32);
        assert!(agrees(&inputs, |b, x| b.emit(Gather { input: x[1], indices: x[0], axis, batch_dims })));
    }
}

#[test]
fn rows_are_normalized_by_kernels() {
    let inputs = [Tensor::vector([0.0, 0.0, 0.0, 3.0, -200.0, 4.0, 90.0, 91.0, -1e9_f32]).reshaped(&[3, 3])];
    assert!(agrees(&inputs, |b, x| b.emit(LogSoftmax { input: x[0] })));
    assert!(agrees(&inputs, |b, x| b.emit(L2Normalize { input: x[0] })));
}
