//! Holds the built-in devices' files to the truth, in TFLite Micro and in XNNPACK themselves.

use std::fs;
use std::path::Path;

use tensmith_ir::{DType, Module, Tensor};
use tensmith_micro::{Arena, PLAN_ENTRY};
use tensmith_ops::Interpreter;
use tensmith_target::{Device, Target, finish, legalize, litert};
use tensmith_tflite::{WriteOptions, lay_out, read_with_contents};

use super::{SHAPES, erase_dead_ops, model, ops, quantized, run_in, sample, save};

/// Shows `found` each case that a device takes whole, plain or in integers, and says how many there were.
fn each_case(target: &Target, types: &[DType], mut found: impl FnMut(String, &Module, &[Tensor], &[Tensor])) -> usize {
    let mut count = 0;
    let mut taken = |label, module: &Module, inputs: &[Tensor], expected: &[Tensor]| {
        if module.walk(module.body()).into_iter().all(|op| target.misfit(module, op).is_none()) {
            found(label, module, inputs, expected);
            count += 1;
        }
    };
    for shape in &SHAPES[..7] {
        for (&dtype, (name, write)) in types.iter().flat_map(|dtype| ops::all().into_iter().map(move |op| (dtype, op)))
        {
            let inputs = [sample(dtype, shape, 5), sample(dtype, shape, 3)];
            let Some((mut module, function)) = model(&write, &inputs, false) else { continue };
            let Ok(expected) = Interpreter::default().call(&module, function, &inputs) else { continue };
            if legalize(&mut module, target).is_ok() {
                erase_dead_ops(&mut module, function);
                finish(&mut module).unwrap();
                taken(format!("{name} {dtype} {shape:?}"), &module, &inputs, &expected);
            }
        }
        quantized::each_case(target, shape, [1.0, 1.0], &mut taken);
    }
    count
}

/// Gives a saved model a plan, and notes the size of its arena.
fn plan(path: &Path, module: &Module) {
    let (mut options, file) = (WriteOptions::default(), fs::read(path.with_extension("tflite")).unwrap());
    let (_, contents) = read_with_contents(file.into()).unwrap();
    let plan = Arena::plan(&contents);
    fs::write(path.with_extension("arena"), Arena::of(&contents, plan.as_deref()).bytes.to_string()).unwrap();
    options.metadata.entries.extend(plan.map(|plan| (PLAN_ENTRY.into(), plan.into())));
    fs::write(path.with_extension("tflite"), lay_out(module, &options).unwrap().to_bytes()).unwrap();
}

#[test]
fn tflite_micro_runs_what_its_file_says_in_the_arena_that_is_stated() {
    use DType::*;
    let (folder, target) = (tempfile::tempdir().unwrap(), litert().on(&Device::built_in("micro").unwrap(), false));
    let count = each_case(&target, &[F32, I32, I64, I8, U8, I16, Bool], |label, module, inputs, expected| {
        save(&folder.path().join(&label), module, inputs, expected);
        plan(&folder.path().join(label), module);
    });
    assert!(count > 2000, "it takes only {count} cases");
    run_in("micro", folder.path(), 0.03);
}

#[test]
fn xnnpack_takes_what_its_file_says() {
    let (folder, target) = (tempfile::tempdir().unwrap(), litert().on(&Device::built_in("xnnpack").unwrap(), false));
    let mut takes_unpack = false;
    let count = each_case(&target, &[DType::F32], |label, module, inputs, expected| {
        takes_unpack |= label.starts_with("unpack ");
        save(&folder.path().join(label), module, inputs, expected);
    });
    assert!(count > 400, "it takes only {count} cases");
    assert!(takes_unpack, "it has no gathers, so an unpack must become a split");
    run_in("xnnpack", folder.path(), 0.03);
}

#[test]
fn the_forms_for_the_gpu_delegate_give_the_same_results() {
    let (folder, target) = (tempfile::tempdir().unwrap(), litert().on(&Device::built_in("gpu").unwrap(), false));
    let count = each_case(&target, &[DType::F32], |label, module, inputs, expected| {
        save(&folder.path().join(label), module, inputs, expected);
    });
    assert!(count > 400, "it takes only {count} cases");
    run_in("litert", folder.path(), 0.03);
}
