use fastrand::Rng;
use tensmith_ir::Module;

use crate::executor::{into_graph, shuffled};
use crate::program::Program;
use crate::{after, assert_declines, count, edited, parse, refusal, results, try_pass};

const BREAK_UP: &str = "tf-executor-break-up-islands";
const COARSEN: &str = "tf-executor-island-coarsening";
const LIFT: &str = "tf-executor-to-functional-conversion";
const ISLAND: &str = "tf_executor.island";

#[test]
fn random_graphs_keep_their_results_in_any_order() {
    for seed in 0..40 {
        let (mut rng, mut module) = (Rng::with_seed(seed), parse(&Program::main(seed, seed as usize % 2)));
        let expected = results(&module);
        into_graph(&mut module, "main", &mut rng);
        let mut checked = |module: &Module, pass| {
            let changed = try_pass(module, pass).unwrap();
            for _ in 0..2 {
                assert_eq!(results(&shuffled(&changed, &mut rng)), expected, "seed {seed}, `{pass}`:\n{changed}");
            }
            changed
        };
        let fine = checked(&module, BREAK_UP);
        let mut islands = fine.walk(fine.body()).into_iter().filter(|&op| fine[op].name() == ISLAND);
        assert!(islands.all(|island| fine.ops(fine[island].regions()[0]).count() == 2));
        assert_eq!(try_pass(&fine, BREAK_UP).unwrap().to_string(), fine.to_string());
        let coarse = checked(&fine, COARSEN);
        assert!(count(&coarse, ISLAND) < count(&fine, ISLAND) / 3);
        assert_eq!(count(&after(&coarse, LIFT), ISLAND), 0);
    }
}

/// What each island that wraps an op of this name waits for, as the names of the ops in those islands.
fn awaited(module: &Module, name: &str) -> Vec<Vec<String>> {
    let wrapped = |island| module[module.ops(module[island].regions()[0]).next().unwrap()].name().to_owned();
    let ops = module.walk(module.body()).into_iter().filter(|&op| module[op].name() == name);
    let controls = ops.map(|op| module[module.parent_op(op).unwrap()].operands());
    controls.map(|controls| controls.iter().map(|&it| wrapped(module.producer(it).unwrap())).collect()).collect()
}

const EFFECTS: &str = r#"
func.func @effects(%a: !v, %b: !v, %x: !t) {
  tf_executor.graph {
    %done = tf_executor.island {
      "tf.AssignVariableOp"(%a, %x) : (!v, !t) -> ()
      %0 = "tf.ReadVariableOp"(%a) : (!v) -> !t
      %1 = "tf.ReadVariableOp"(%a) : (!v) -> !t
      "tf.AssignAddVariableOp"(%b, %x) : (!v, !t) -> ()
      "tf.Mystery"() : () -> ()
      tf_executor.yield
    }
    tf_executor.fetch %done : !control
  }
  return
}"#;

#[test]
fn only_ops_that_share_state_are_ordered() {
    let fine = try_pass(&parse(EFFECTS), BREAK_UP).unwrap();
    assert_eq!(awaited(&fine, "tf.ReadVariableOp"), [["tf.AssignVariableOp"]; 2]);
    assert_eq!(awaited(&fine, "tf.AssignAddVariableOp"), [[""; 0]]);
    assert_eq!(awaited(&fine, "tf.Mystery"), [["tf.ReadVariableOp", "tf.ReadVariableOp", "tf.AssignAddVariableOp"]]);
}

#[test]
fn arguments_are_aliases_if_a_call_makes_them_so() {
    let caller = r#"func.func @caller(%a: !v, %x: !t) { call @effects(%a, %a, %x) : (!v, !v, !t) -> () return }"#;
    let fine = try_pass(&parse(&format!("{EFFECTS} {caller}")), BREAK_UP).unwrap();
    assert_eq!(awaited(&fine, "tf.AssignAddVariableOp"), [["tf.ReadVariableOp"; 2]]);
}

const SWITCHED: &str = r#"
func.func @switched(%x: !t, %p: !b) -> !t {
  %0 = tf_executor.graph {
    %switch:3 = tf_executor.Switch %x, %p : !t
    %shared:2 = tf_executor.island wraps "tf.Neg"(%x) : (!t) -> !t
    %no:2 = tf_executor.island wraps "tf.AddV2"(%shared, %switch#0) : (!t, !t) -> !t
    %yes:2 = tf_executor.island wraps "tf.Mul"(%shared, %switch#1) : (!t, !t) -> !t
    %merged:3 = tf_executor.Merge %no, %yes : !t
    tf_executor.fetch %merged : !t
  }
  return %0 : !t
}"#;

#[test]
fn islands_that_run_under_different_conditions_stay_apart() {
    assert_declines(SWITCHED, COARSEN);
    let on_one_side = edited(SWITCHED, r#""tf.Mul"(%shared, %switch#1)"#, r#""tf.Mul"(%no, %switch#0)"#);
    assert_eq!(count(&try_pass(&parse(&on_one_side), COARSEN).unwrap(), ISLAND), 2);
}

#[test]
fn lifting_refuses_switches_and_keeps_clusters() {
    assert!(refusal(SWITCHED, LIFT).contains("tf_executor.Switch at input:12:5: only islands can leave a graph"));
    let clustered = edited(EFFECTS, r#""tf.Mystery"()"#, r#""tf_device.cluster"() ({tf_device.return})"#);
    let lifted = try_pass(&parse(&clustered), LIFT).unwrap();
    assert_eq!([count(&lifted, ISLAND), count(&lifted, "tf_device.cluster")], [0, 1]);
}
