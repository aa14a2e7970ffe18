//! Holds the table of integer kernels to the truth: each op, quantized, gives in LiteRT what the reference evaluator does.

use std::collections::BTreeSet;

use tensmith_ir::{DType, Function, Module, Tensor, Value};
use tensmith_ops::Interpreter;
use tensmith_quant::{Mode, Options, Quantizer, Samples, Statistics, prepare};
use tensmith_target::{Target, finish, legalize, litert};

use super::{SHAPES, erase_dead_ops, model, ops, run_in, sample, save};

const MOST_OPS: usize = 12;

struct One(Function, Vec<Tensor>);

impl Samples for One {
    fn count(&self) -> usize {
        1
    }

    fn get(&self, _: usize) -> tensmith_quant::Result<(Function, Vec<Tensor>)> {
        Ok((self.0, self.1.clone()))
    }
}

#[test]
fn what_is_quantized_runs_right() {
    let (folder, target, mut written) = (tempfile::tempdir().unwrap(), &litert(), BTreeSet::new());
    // Inputs of unlike sizes strain the ratios between scales.
    let shapes = SHAPES.iter().filter(|shape| !shape.contains(&0)).map(|&shape| (shape, [1.0, 1.0]));
    let strained = [[1e3, 1e-2], [1e-4, 1.0], [1e-3, 1e-3], [300.0, 300.0]].map(|sizes| (SHAPES[4], sizes));
    for (shape, sizes) in shapes.chain(strained) {
        each_case(target, shape, sizes, |label, module, inputs, expected| {
            let integer_ops = module.walk(module.body()).into_iter().filter(|&op| module.is_quantized(op));
            written.extend(integer_ops.map(|op| (module[op].name().to_owned(), label.contains("16x8"))));
            save(&folder.path().join(label), module, inputs, expected);
        });
    }
    run_in("litert", folder.path(), 0.03);
    for name in tensmith_ops::all_ops()
        .map(|def| def.name)
        .filter(|name| !["lstm", ".shape", ".cast"].iter().any(|end| name.ends_with(end)))
    {
        let Some(kernel) = target.integer_kernel(name) else { continue };
        assert!(written.contains(&(name.into(), false)), "no case has {name} in int8");
        assert!(written.contains(&(name.into(), true)) || !kernel.takes_int16, "no case has {name} in int16");
    }
}

/// Shows `found` each case that is all in integers for a target, with its inputs and its results.
pub fn each_case(
    target: &Target,
    shape: &[usize],
    sizes: [f32; 2],
    mut found: impl FnMut(String, &Module, &[Tensor], &[Tensor]),
) {
    for (name, write) in ops::all() {
        let inputs = [(5, sizes[0]), (3, sizes[1])]
            .map(|(step, size): (_, f32)| sample(DType::F32, shape, step).scaled(&Tensor::scalar(size)).materialized());
        // Roots and logarithms have integer kernels only for what is positive.
        let is_steep = ["sqrt", "log"].iter().any(|steep| name.ends_with(steep));
        let magnitudes =
            |input: Tensor| Tensor::from_reals(DType::F32, shape, input.to_reals().into_iter().map(f64::abs));
        let inputs = if is_steep { inputs.map(magnitudes) } else { inputs };
        let Some((mut module, function)) = model(&write, &inputs, false) else { continue };
        if Interpreter::default().call(&module, function, &inputs).is_err() || legalize(&mut module, target).is_err() {
            continue;
        }
        prepare(&mut module, true).unwrap();
        legalize(&mut module, target).unwrap();
        let mut statistics = Statistics::blank(&module);
        statistics.gather(&module, &One(function, inputs.to_vec())).unwrap();
        for mode in [Mode::Int8, Mode::Int16] {
            // A rule keeps the quantizer from sparing fragile ops.
            let recipe = format!("version = 1\nmode = '{mode}'\n[[rule]]\nmode = '{mode}'").parse().unwrap();
            let options = &Options { recipe, ..Default::default() };
            let quantizer = Quantizer { target, options, statistics: Some(&statistics), samples: None, judge: None };
            let (mut quantized, _) = quantizer.run(&module).unwrap();
            erase_dead_ops(&mut quantized, function);
            let integer_ops = Vec::from_iter(quantized.ops(function.body).filter(|&op| quantized.is_quantized(op)));
            let is_float = |&value: &Value| quantized.ty(value).element() == Some(&DType::F32.into());
            // A long formula magnifies the steps by which kernels differ, and so may a float op.
            let in_floats = |op| !quantized.is_quantized(op) && quantized[op].results().iter().any(is_float);
            if !(1..=MOST_OPS).contains(&integer_ops.len()) || quantized.ops(function.body).any(in_floats) {
                continue;
            }
            let Ok(expected) = Interpreter::default().call(&quantized, function, &inputs) else { continue };
            finish(&mut quantized).unwrap();
            found(format!("{name} {mode} {shape:?} {sizes:?}").replace('.', "_"), &quantized, &inputs, &expected);
        }
    }
}
