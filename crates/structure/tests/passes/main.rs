//! Each pass keeps a module's results, which are found by lowering it and running the reference evaluator.
//!
//! A graph's nodes may run in any order that their edges allow, or not at all if nothing waits for them. So graphs are
//! pruned and shuffled before they run, and a missing edge shows as a wrong result.

mod chains;
mod control_flow;
mod executor;
mod islands;
mod map_fn;
mod program;
mod subgraphs;

use tensmith_ir::{DType, Diagnostic, Module, Tensor, text, verify_structure};
use tensmith_ops::Interpreter;
use tensmith_passes::INLINE;

const TYPES: &str = "
!t = tensor<3xf32>
!f = tensor<f32>
!i = tensor<i32>
!b = tensor<i1>
!v = tensor<!tf_type.resource<tensor<3xf32>>>
!list = tensor<!tf_type.variant<tensor<f32>>>
!control = !tf_executor.control
";
/// What `main` is called with, in turn. They differ in each condition that a test draws from them.
const INPUTS: [[f64; 3]; 2] = [[0.5, -2.0, 3.0], [-1.5, 0.25, -0.75]];

fn parse(source: &str) -> Module {
    let dialects = [tensmith_ops::dialect, tensmith_tensorflow::dialect];
    text::parse(&format!("{TYPES}{source}"), &dialects).unwrap_or_else(|error| panic!("{error}"))
}

/// Runs a pass, whose name may be followed by the options that are on.
fn try_pass(module: &Module, request: &str) -> Result<Module, Diagnostic> {
    let (words, mut module) = (Vec::from_iter(request.split(' ')), module.clone());
    let pass = tensmith_structure::ALL.iter().find(|pass| pass.name == words[0]).expect("there is such a pass");
    assert!(words[1..].iter().all(|option| pass.options.contains(option)));
    (pass.run)(&mut module, &Vec::from_iter(pass.options.iter().map(|option| words.contains(option))))?;
    verify_structure(&module).unwrap_or_else(|faults| panic!("`{request}` broke the module: {faults:?}\n{module}"));
    Ok(module)
}

/// The module after a pass, which must have kept its results.
fn after(module: &Module, request: &str) -> Module {
    let changed = try_pass(module, request).unwrap_or_else(|fault| panic!("{fault}\n{module}"));
    assert_eq!(results(&changed), results(module), "`{request}` made\n{changed}\nof\n{module}");
    changed
}

fn assert_declines(source: &str, request: &str) {
    let module = parse(source);
    assert_eq!(try_pass(&module, request).unwrap().to_string(), module.to_string());
}

fn refusal(source: &str, request: &str) -> String {
    try_pass(&parse(source), request).expect_err("the pass must fail").to_string()
}

/// `source` with one part replaced, which it must have.
fn edited(source: &str, from: &str, to: &str) -> String {
    assert!(source.contains(from), "there is no `{from}`");
    source.replace(from, to)
}

fn count(module: &Module, name: &str) -> usize {
    module.walk(module.body()).into_iter().filter(|&op| module[op].name() == name).count()
}

/// The bits of all results of calls that share their variables. The module goes through text, as a user's would.
fn results(module: &Module) -> Vec<Vec<u64>> {
    let mut core = parse(&module.to_string());
    tensmith_tensorflow::adopt_mlir(&mut core, "main");
    tensmith_tflite::adopt_mlir(&mut core);
    for function in Vec::from_iter(core.functions().filter(|function| function.name(&core) != "main")) {
        function.make_private(&mut core);
    }
    INLINE.run(&mut core, &mut Vec::new()).unwrap();
    let core =
        tensmith_tensorflow::lower(&core, Default::default()).unwrap_or_else(|faults| panic!("{faults:?}\n{module}"));
    let (main, mut interpreter) = (core.function("main").unwrap(), Interpreter::default());
    let call = |input: [f64; 3]| interpreter.call(&core, main, &[Tensor::from_reals(DType::F32, &[3], input)]).unwrap();
    let bits = |result: Tensor| result.to_reals().into_iter().map(f64::to_bits).collect();
    INPUTS.into_iter().flat_map(call).map(bits).collect()
}
