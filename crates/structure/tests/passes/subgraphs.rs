use fastrand::Rng;
use tensmith_ir::Module;

use crate::{after, assert_declines, count, edited, parse, try_pass};

const RAISE: &str = "tfl-raise-target-subgraphs";
const FOLD: &str = "tfl-fold-constants-to-subgraph";
const CALL: &str = "func.call";

/// Random arithmetic and constants, with most ops marked for a device.
fn marked(seed: u64) -> Module {
    let (mut rng, mut text) = (Rng::with_seed(seed), String::new());
    for at in 1..=20usize {
        let [a, b] = [(); 2].map(|()| rng.usize(at.saturating_sub(4)..at));
        let site = rng.choice([("CPU", "FLOAT"), ("GPU", "FLOAT"), ("GPU", "HYBRID"), ("", "")]).unwrap();
        let marks = format!(r#"{{tac.device = "{}", tac.inference_type = "{}"}}"#, site.0, site.1);
        let marks = if site.0.is_empty() { "" } else { &marks };
        text += &match rng.usize(..4) {
            0 => format!(r#"%{at} = "tfl.pseudo_const"() {{value = dense<0.{at}> : !t}} : () -> !t "#),
            1 => format!(r#"%{at} = "tfl.tanh"(%{a}) {marks} : (!t) -> !t "#),
            kind => format!("%{at} = tfl.{} %{a}, %{b} {marks} : !t ", ["sub", "mul"][kind - 2]),
        };
    }
    parse(&format!("func.func @main(%0: !t) -> (!t, !t, !t) {{ {text} return %18, %19, %20 : !t, !t, !t }}"))
}

/// The devices of the ops in `main` that are not calls.
fn left_in_main(module: &Module) -> Vec<&str> {
    let ops = module.ops(module.function("main").unwrap().body).filter(|&op| module[op].name() != CALL);
    ops.filter_map(|op| module[op].attributes().get("tac.device")?.as_str()).collect()
}

#[test]
fn random_ops_are_raised_and_given_their_constants() {
    let (mut typed, mut untyped) = (0, 0);
    for module in (0..25).map(marked) {
        let raised = after(&module, RAISE);
        assert!(left_in_main(&raised).is_empty());
        assert_declines(&raised.to_string(), RAISE);
        assert!(left_in_main(&after(&module, &format!("{RAISE} skip-raise-cpu-ops"))).iter().all(|&it| it == "CPU"));
        typed += count(&raised, CALL);
        untyped += count(&after(&module, &format!("{RAISE} ignore-inference-type")), CALL);

        assert_declines(&raised.to_string(), FOLD);
        let folded = after(&raised, &format!("{FOLD} fold-all-constants"));
        for call in folded.walk(folded.body()).into_iter().filter(|&op| folded[op].name() == CALL) {
            let arguments = folded.arguments(folded.function(folded.callee(call).unwrap()).unwrap().body);
            for (&operand, &argument) in folded[call].operands().iter().zip(arguments) {
                let is_constant = folded.producer(operand).is_some_and(|op| folded[op].name() == "tfl.pseudo_const");
                assert_eq!(folded.uses(argument).is_empty(), is_constant);
            }
        }
    }
    assert!(untyped < typed);
}

const GATHERS: &str = r#"
func.func @main(%x: !t) -> !t {
  %first = arith.constant dense<[2, 0, 1]> : tensor<3xi32>
  %second = arith.constant dense<[2, 0, 1]> : tensor<3xi32>
  %0 = call @on_gpu(%x, %first) : (!t, tensor<3xi32>) -> !t
  %1 = call @on_gpu(%0, %second) : (!t, tensor<3xi32>) -> !t
  return %1 : !t
}
func.func private @on_gpu(%x: !t, %order: tensor<3xi32>) -> !t attributes {tac.interface_name = "gather"} {
  %0 = "tfl.gather"(%x, %order) {axis = 0 : i32} : (!t, tensor<3xi32>) -> !t
  return %0 : !t
}
func.func private @on_cpu(%x: !t, %order: tensor<3xi32>) -> !t attributes {tac.interface_name = "gather"} {
  %0 = "tfl.gather"(%x, %order) {axis = 0 : i32} : (!t, tensor<3xi32>) -> !t
  return %0 : !t
}"#;

#[test]
fn a_constant_goes_into_every_version_if_all_calls_agree() {
    assert_eq!(count(&after(&parse(GATHERS), FOLD), "arith.constant"), 4);
    assert_declines(&edited(GATHERS, "%second = arith.constant dense<[2,", "%second = arith.constant dense<[1,"), FOLD);
}

#[test]
fn a_run_does_not_pass_an_op_with_effects() {
    let on_gpu = r#"{tac.device = "GPU", tac.inference_type = "FLOAT"}"#;
    let source = format!(
        r#"func.func @main(%v: !v, %x: !t) -> (!t, !t) {{
          %0 = "tfl.read_variable"(%v) {on_gpu} : (!v) -> !t
          "tfl.assign_variable"(%v, %x) : (!v, !t) -> ()
          %1 = "tfl.read_variable"(%v) {on_gpu} : (!v) -> !t
          return %0, %1 : !t, !t
        }}"#
    );
    let raised = try_pass(&parse(&source), RAISE).unwrap();
    let names = raised.ops(raised.function("main").unwrap().body).map(|op| raised[op].name());
    assert!(names.eq([CALL, "tfl.assign_variable", CALL, "func.return"]));
}
