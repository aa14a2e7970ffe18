use fastrand::Rng;
use tensmith_ir::text::CONTROL;
use tensmith_ir::{Module, Position, ValueMap};

use crate::executor::{into_graph, shuffled};
use crate::program::{PRELUDE, Program};
use crate::{after, assert_declines, edited, parse, results, try_pass};

const PASS: &str = "tf-executor-convert-control-to-data-outputs";
const TURNS: usize = 3;

/// A loop of [`TURNS`] around some ops on `%t` that end in `last`, with each function as a graph of single ops.
fn looped(ops: &str, last: &str, rng: &mut Rng) -> Module {
    let mut module = parse(&format!(
        r#"func.func @main(%x: !t) -> !t {{ {PRELUDE}
          %r:5 = "tf.While"(%zero, %x, %v0, %v1, %v2) {{cond = @cond, body = @body, is_stateless = false}}
            : (!i, !t, !v, !v, !v) -> (!i, !t, !v, !v, !v)
          return %r#1 : !t
        }}
        func.func private @cond(%i: !i, %t: !t, %v0: !v, %v1: !v, %v2: !v) -> !b {{
          %turns = "tf.Const"() {{value = dense<{TURNS}> : !i}} : () -> !i
          %more = "tf.Less"(%i, %turns) : (!i, !i) -> !b
          return %more : !b
        }}
        func.func private @body(%i: !i, %t: !t, %v0: !v, %v1: !v, %v2: !v) -> (!i, !t, !v, !v, !v) {{
          %one = "tf.Const"() {{value = dense<1> : !i}} : () -> !i
          %next = "tf.AddV2"(%i, %one) : (!i, !i) -> !i
          {ops}
          return %next, {last}, %v0, %v1, %v2 : !i, !t, !v, !v, !v
        }}"#
    ));
    ["main", "cond", "body"].into_iter().for_each(|function| into_graph(&mut module, function, rng));
    try_pass(&module, "tf-executor-break-up-islands").unwrap()
}

/// Puts the nodes of all turns into the caller's graph, where nothing but their data joins them.
fn unrolled(module: &Module) -> Module {
    let mut module = module.clone();
    let call = module.walk(module.body()).into_iter().find(|&op| module[op].name() == "tf.While").unwrap();
    let (island, body) = (module.parent_op(call).unwrap(), module.function("body").unwrap().body);
    let graph = module[module.ops(body).next().unwrap()].regions()[0];
    let (mut nodes, mut carried) = (Vec::from_iter(module.ops(graph)), module[call].operands().to_vec());
    let fetched = module[nodes.pop().unwrap()].operands().to_vec();
    assert!(fetched.iter().all(|&value| *module.ty(value) != CONTROL));
    for _ in 0..TURNS {
        let mut map = ValueMap::default();
        map.bind(module.arguments(body), &carried);
        nodes.iter().for_each(|&node| _ = module.clone_op(node, Position::Before(island), &mut map));
        carried = fetched.iter().map(|&value| map.get(value)).collect();
    }
    let (end, results) = (module.next_op(call).unwrap(), module[call].results().to_vec());
    module.set_operands(end, carried);
    assert_eq!(results.len(), fetched.len());
    module.erase(call);
    module
}

fn tokens(module: &Module) -> usize {
    module.arguments(module.function("body").unwrap().body).len() - 5
}

#[test]
fn turns_that_overlap_give_the_same_results() {
    let mut counts = Vec::new();
    for seed in 0..30 {
        let (mut rng, mut program) = (Rng::with_seed(seed), Program::new(seed));
        let last = program.block(vec!["%t".into()], 7, 0);
        let before = looped(&program.text, &last, &mut rng);
        let (expected, changed) = (results(&before), after(&before, PASS));
        for _ in 0..3 {
            assert_eq!(results(&shuffled(&unrolled(&changed), &mut rng)), expected, "seed {seed}:\n{changed}");
        }
        assert_eq!(try_pass(&changed, PASS).unwrap().to_string(), changed.to_string());
        counts.push(tokens(&changed));
    }
    // Two of the three handles are of one variable.
    assert_eq!(counts.into_iter().max(), Some(2));
}

const ASSIGNS: &str = r#"
  "tf.AssignVariableOp"(%v0, %t) {device = "first"} : (!v, !t) -> ()
  "tf.AssignVariableOp"(%v0, %t) {device = "second"} : (!v, !t) -> ()"#;

#[test]
fn a_composite_variable_has_a_chain_for_each_device_if_asked() {
    let text = looped(ASSIGNS, "%t", &mut Rng::with_seed(0)).to_string();
    let handle = "%arg2: tensor<!tf_type.resource<tensor<3xf32>>>";
    let module = parse(&edited(&text, handle, &format!(r#"{handle} {{tf._composite_device = "all"}}"#)));
    assert_eq!(tokens(&after(&module, PASS)), 1);
    assert_eq!(tokens(&after(&module, &format!("{PASS} composite-tpuexecute-side-effects"))), 2);
}

#[test]
fn a_condition_with_effects_waits_for_the_tokens() {
    let text = looped(ASSIGNS, "%t", &mut Rng::with_seed(0)).to_string();
    let changed = try_pass(&parse(&edited(&text, "tf.Less", "tf.Mystery")), PASS).unwrap();
    let test = changed.walk(changed.body()).into_iter().find(|&op| changed[op].name() == "tf.Mystery").unwrap();
    let &source = changed[changed.parent_op(test).unwrap()].operands().last().unwrap();
    let token = changed.arguments(changed.function("cond").unwrap().body)[5];
    assert!(changed.inputs(changed.producer(source).unwrap()).eq([token]));
}

#[test]
fn unknown_effects_and_other_callers_leave_the_loop_alone() {
    let text = looped(ASSIGNS, "%t", &mut Rng::with_seed(0)).to_string();
    assert_declines(&edited(&text, "tf.AssignVariableOp", "tf.Mystery"), PASS);
    assert_declines(&edited(&text, r#"{device = "first"}"#, "{elsewhere = @cond}"), PASS);
}
