//! Runs passes, and checks with the reference evaluator that they kept a module's results.

use fastrand::Rng;
use tensmith_ir::rewrite::{Numerics, Remark};
use tensmith_ir::{DType, Diagnostic, Module, Tensor, TensorType, verify};
use tensmith_ops::Interpreter;
use tensmith_passes::Pass;

/// Each function is called once for each of these, which then is the size of every open axis.
const OPEN_SIZES: [usize; 2] = [4, 5];
/// The error that rounding may cause, as a share of a result's greatest magnitude, or of 1.
const TOLERANCE: f64 = 1e-4;

/// Runs passes in order, and verifies the module before and after each.
pub fn run<'p>(module: &mut Module, passes: impl IntoIterator<Item = &'p Pass>) -> Result<Vec<Remark>, Diagnostic> {
    let mut remarks = Vec::new();
    verify(module).unwrap_or_else(|faults| panic!("the input is invalid: {faults:?}\n{module}"));
    for pass in passes {
        pass.run(module, &mut remarks)?;
        verify(module).unwrap_or_else(|faults| panic!("`{}` broke the module: {faults:?}\n{module}", pass.name));
    }
    Ok(remarks)
}

/// Checks that the public functions of `after` give the results of those of `before`: the very same, unless a rule
/// that rounds was applied.
pub fn compare_results(before: &Module, after: &Module, remarks: &[Remark]) -> Result<(), String> {
    let rounds = remarks.iter().any(|remark| remark.declined.is_none() && remark.numerics == Numerics::Rounding);
    let (mut rng, mut reference, mut candidate) = (Rng::with_seed(0), Interpreter::default(), Interpreter::default());
    for open in OPEN_SIZES {
        for function in after.functions().filter(|function| !function.is_private(after)) {
            let original = before.function(function.name(after)).ok_or("a function is new")?;
            let types = before.arguments(original.body).iter().map(|&input| before.tensor_type(input).unwrap());
            let inputs: Vec<Tensor> = types.map(|ty| draw(&mut rng, ty, open)).collect();
            let expected = reference.call(before, original, &inputs).map_err(|fault| format!("before: {fault}"))?;
            let found = candidate.call(after, function, &inputs).map_err(|fault| format!("after: {fault}"))?;
            assert_eq!(found.len(), expected.len());
            if let Some(at) = (0..found.len()).find(|&at| !agree(&found[at], &expected[at], rounds)) {
                let show = |tensor: &Tensor| format!("{} {:?}", tensor.ty(), tensor.to_reals());
                return Err(format!("result {at} was {}, but is {}", show(&expected[at]), show(&found[at])));
            }
        }
    }
    Ok(())
}

/// Floats reach past every clamp's bounds, booleans differ between calls, and integers count down to 0, so that they
/// are valid as indices and as orders of axes.
fn draw(rng: &mut Rng, ty: &TensorType, open: usize) -> Tensor {
    let shape: Vec<usize> = ty.shape.iter().map(|size| size.fixed().map_or(open, |size| size as usize)).collect();
    let indices = 0..shape.iter().product();
    match ty.element.plain().expect("inputs are plain") {
        DType::Bool => Tensor::from_bools(&shape, indices.map(|at: usize| (at + open).is_multiple_of(2))),
        dtype if dtype.is_integer() => Tensor::from_ints(dtype, &shape, indices.rev().map(|at| at as i128)),
        dtype => Tensor::from_reals(dtype, &shape, indices.map(|_| (rng.f64() * 4.0 - 2.0).powi(3))),
    }
}

fn agree(found: &Tensor, expected: &Tensor, rounds: bool) -> bool {
    let reals = expected.to_reals();
    let peak = reals.iter().filter(|real| real.is_finite()).fold(1.0, |peak, real| real.abs().max(peak));
    let limit = if rounds { TOLERANCE * peak } else { 0.0 };
    let is_close = |(a, b): (f64, f64)| a == b || (a - b).abs() <= limit || (a.is_nan() && b.is_nan());
    found.ty() == expected.ty() && found.to_reals().into_iter().zip(reals).all(is_close)
}
