//! Holds the table of LiteRT's ops to the truth.
//!
//! Each op is tried in each type and at ranks up to and past its limit, with empty and open shapes too. Whatever
//! legalization accepts must give the reference evaluator's results in the real LiteRT, with XNNPACK and without.

mod devices;
mod ops;
mod partition;
mod quantized;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tensmith_ir::{Builder, DType, Function, Module, Position, Signature, Tensor};
use tensmith_ops::{Interpreter, formula};
use tensmith_target::{finish, legalize, litert};

const TYPES: &[DType] = {
    use DType::*;
    &[F32, I32, I64, I8, U8, I16, U16, U32, U64, Bool, F16, F64, C64, String]
};

const SHAPES: &[&[usize]] = &[
    &[],
    &[4],
    &[4, 4],
    &[4, 2, 4],
    &[4, 2, 4, 4],
    &[4, 2, 2, 2, 4],
    &[4, 2, 2, 1, 2, 2],
    &[2, 2, 2, 1, 2, 2, 2],
    &[2, 1, 2, 1, 2, 1, 2, 2, 2],
    &[0, 4],
    &[4, 0],
    &[0, 2, 4, 4],
];

/// How the names begin of ops that need more than plain tensors to run, draw random numbers, or always fold.
const TESTED_ELSEWHERE: &[&str] = &[
    "if",
    "while",
    "call_once",
    "assign_",
    "read_",
    "var_",
    "hashtable",
    "random_",
    "unidirectional_",
    "bidirectional_",
    "lstm",
    "no_value",
    "pseudo_",
    "custom",
    "detection_postprocess",
    "rank",
    "composite",
    "quantize",
    "dequantize",
];

#[test]
fn what_is_legal_runs_right() {
    let (folder, target, mut written) = (tempfile::tempdir().unwrap(), litert(), BTreeSet::new());
    let shapes = SHAPES
        .iter()
        .map(|&shape| (shape, false))
        .chain(SHAPES[2..].iter().filter(|shape| !shape.contains(&0)).map(|&shape| (shape, true)));
    for ((shape, is_open), dtype) in shapes.flat_map(|shape| TYPES.iter().map(move |&dtype| (shape, dtype))) {
        let inputs = [sample(dtype, shape, 5), sample(dtype, shape, 3)];
        for (name, write) in ops::all().iter().filter(|_| !is_open || matches!(dtype, DType::F32 | DType::I64)) {
            let Some((mut module, function)) = model(write, &inputs, is_open) else { continue };
            let Ok(expected) = Interpreter::default().call(&module, function, &inputs) else { continue };
            let label = format!("{name} {dtype} {shape:?}{}", if is_open { " open" } else { "" });
            if let Err(faults) = legalize(&mut module, &target) {
                assert!(dtype != DType::F32 || shape.len() > 4 || is_open, "{label} is refused: {}", faults[0]);
                continue;
            }
            erase_dead_ops(&mut module, function);
            finish(&mut module).unwrap();
            written.extend(module.ops(function.body).map(|op| module[op].name().to_owned()));
            save(&folder.path().join(label), &module, &inputs, &expected);
        }
    }
    run_in("litert", folder.path(), 0.0);
    for name in tensmith_ops::all_ops().map(|def| def.name).filter(|name| target.support(name).is_some()) {
        let is_exempt = TESTED_ELSEWHERE.iter().any(|start| name["tfl.".len()..].starts_with(start));
        assert!(written.contains(name) || is_exempt, "no case has {name}");
    }
}

/// Checks each model of a folder in a runtime that the script knows. Floats may be off by `slack`, as a share of the greatest.
fn run_in(runtime: &str, folder: &Path, slack: f64) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = env::var_os("LITERT_PYTHON").map_or(here.join("../../.venv/bin/python"), PathBuf::from);
    let script = here.join("../../tests/harness/run_folder.py");
    let mut command = Command::new(python);
    // With this glibc fills what it allocates, so a kernel that reads what it never wrote fails every time.
    command.env("MALLOC_PERTURB_", "165").arg(script).arg(folder).arg(slack.to_string()).arg(runtime);
    assert!(command.status().unwrap().success());
}

/// Small numbers of both signs, with ties and without zeros.
fn sample(dtype: DType, shape: &[usize], step: i128) -> Tensor {
    let ints = (0..shape.iter().product::<usize>() as i128).map(|at| (at * step + step) % 11 - 4);
    let ints = ints.map(|int| if int == 0 { 7 } else { int });
    match dtype {
        DType::String => Tensor::from_strings(shape, ints.map(|int| int.to_string().into()).collect()),
        DType::Bool => Tensor::from_bools(shape, ints.map(|int| int > 1)),
        _ if dtype.is_integer() => Tensor::from_ints(dtype, shape, ints),
        _ => Tensor::from_reals(dtype, shape, ints.map(|int| int as f64 * 0.75)),
    }
}

/// A model of one case, unless core itself does not take such inputs there.
fn model(write: &ops::Case, inputs: &[Tensor; 2], is_open: bool) -> Option<(Module, Function)> {
    let (mut module, mut ty) = (Module::default(), inputs[0].ty());
    if is_open {
        ty.shape[0] = tensmith_ir::Dim::Symbol(0);
    }
    let function = module.add_function("main", [ty.clone().into(), ty.into()]);
    let arguments = module.arguments(function.body).to_vec();
    let mut builder = Builder::new(&mut module, Position::End(function.body));
    let results = formula(&mut builder, |graph| write(graph.term(arguments[0]), graph.term(arguments[1]))).ok()?;
    let outputs = (0..results.len()).map(|index| index.to_string().into()).collect();
    function.finish(&mut module, results);
    function.set_signatures(
        &mut module,
        &[Signature { key: "main".into(), inputs: vec!["0".into(), "1".into()], outputs }],
    );
    Some((module, function))
}

fn erase_dead_ops(module: &mut Module, function: Function) {
    for op in module.walk(function.body).into_iter().rev() {
        if module.is_dead(op) {
            module.erase(op);
        }
    }
}

/// A line for each tensor: its role, type and shape, and then its bytes in hexadecimal, or its strings.
fn save(path: &Path, module: &Module, inputs: &[Tensor], expected: &[Tensor]) {
    let line = |role: &str, tensor: &Tensor| {
        let content = match tensor.dtype() {
            DType::String => tensor.strings().iter().map(|text| text.escape_ascii().to_string() + " ").collect(),
            _ => tensor.bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        };
        format!("{role};{};{:?};{content}\n", tensor.dtype(), tensor.shape())
    };
    let lines =
        inputs.iter().map(|input| line("input", input)).chain(expected.iter().map(|result| line("result", result)));
    fs::write(path.with_extension("txt"), lines.collect::<String>()).unwrap();
    fs::write(path.with_extension("tflite"), tensmith_tflite::lay_out(module, &Default::default()).unwrap().to_bytes())
        .unwrap();
}
