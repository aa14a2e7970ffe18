use crate::program::Program;
use crate::{after, assert_declines, count, edited, parse, refusal, try_pass};

const TO_FUNCTIONS: &str = "tf-region-control-flow-to-functional";
const TO_REGIONS: &str = "tf-functional-control-flow-to-regions";
const MERGE: &str = "tf-merge-control-flow";

#[test]
fn random_programs_go_to_functions_and_back() {
    for seed in 0..20 {
        let regions = parse(&Program::main(seed, 2));
        let functions = after(&regions, TO_FUNCTIONS);
        for (name, count_of) in ["tf.If", "tf.While"].map(|name| (name, count(&regions, &format!("{name}Region")))) {
            assert_eq!([count(&functions, name), count(&functions, &format!("{name}Region"))], [count_of, 0]);
        }
        let calls = after(&functions, &[TO_REGIONS, " allow-passthrough-args"][..1 + seed as usize % 2].concat());
        assert_eq!(count(&calls, "tf.If") + count(&calls, "tf.While"), 0);
        // Regions that only call make no new functions.
        assert_eq!(try_pass(&calls, TO_FUNCTIONS).unwrap().to_string(), functions.to_string());
    }
}

#[test]
fn random_branches_merge() {
    let (mut before, mut left) = (0, 0);
    for seed in 0..60 {
        let module = parse(&Program::main(seed, 2));
        before += count(&module, "tf.IfRegion");
        left += count(&after(&module, MERGE), "tf.IfRegion");
    }
    assert!(left < before * 9 / 10, "{left} of {before} are left");
}

const LOOSE: &str = r#"
func.func @main(%x: !t) -> !t {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %n = "tf.ArgMin"(%x, %zero) : (!t, !i) -> !i
  %v = "tf.VarHandleOp"() {shared_name = "v", initial_value = dense<2.0> : !t} : () -> !v
  %a = "tf.If"(%n, %x, %v) {then_branch = @scale, else_branch = @negate, is_stateless = false} : (!i, !t, !v) -> !t
  %b = "tf.StatelessCase"(%n, %a, %v) {branches = [@scale, @negate, @scale]} : (!i, !t, !v) -> !t
  return %b : !t
}
func.func private @scale(%x: tensor<*xf32>, %v: tensor<*x!tf_type.resource>) -> !t {
  %0 = "tf.ReadVariableOp"(%v) : (tensor<*x!tf_type.resource>) -> !t
  %1 = "tf.Mul"(%x, %0) : (tensor<*xf32>, !t) -> !t
  return %1 : !t
}
func.func private @negate(%x: tensor<?xf32>, %v: !v) -> !t {
  %0 = "tf.Neg"(%x) : (tensor<?xf32>) -> !t
  return %0 : !t
}"#;

#[test]
fn looser_types_get_casts_and_conditions_become_booleans() {
    let regions = after(&parse(LOOSE), TO_REGIONS);
    assert_eq!(
        ["tf.IfRegion", "tf.CaseRegion", "tf.ToBool", "tf.Cast"].map(|name| count(&regions, name)),
        [1, 1, 1, 8]
    );
    assert!(regions.to_string().contains(r#""tf.CaseRegion"(%0) <{is_stateless = true}>"#));
    assert_eq!(count(&after(&regions, TO_FUNCTIONS), "tf.ToBool"), 0);
}

#[test]
fn ops_that_do_not_fit_their_parts_are_refused() {
    assert!(
        refusal(&edited(LOOSE, "else_branch = @negate", "else_branch = @gone"), TO_REGIONS)
            .contains("no function `gone`")
    );
    assert!(
        refusal(&edited(LOOSE, "else_branch = @negate", "else_branch = @main"), TO_REGIONS).contains("`main` takes 1")
    );
    let swapping = r#"func.func @main(%x: !t, %p: !b) {
      %0:2 = "tf.WhileRegion"(%x, %x) ({ ^bb0(%a: !t, %b: !t): "tf.Yield"(%p, %b, %a) : (!b, !t, !t) -> () },
        { ^bb0(%a: !t, %b: !t): "tf.Yield"(%a, %b) : (!t, !t) -> () }) : (!t, !t) -> (!t, !t)
      return
    }"#;
    assert!(refusal(swapping, TO_FUNCTIONS).contains("its condition changes the values that it passes on"));
    assert!(refusal(&edited(swapping, "WhileRegion", "IfRegion"), TO_FUNCTIONS).contains("region 0 does not fit"));
}

#[test]
fn branches_stay_apart_if_an_op_or_a_device_parts_them() {
    let assign = r#""tf.IfRegion"(%p) ({"tf.AssignVariableOp"(%v, %x) : (!v, !t) -> () "tf.Yield"() : () -> ()},
        {"tf.Yield"() : () -> ()}) {is_stateless = false} : (!b) -> ()"#;
    let program = |between: &str, second: &str| {
        format!("func.func @f(%p: !b, %v: !v, %w: !v, %x: !t) {{ {assign} {between} {second} return }}")
    };
    let read = |handle| format!(r#"%0 = "tf.ReadVariableOp"({handle}) : (!v) -> !t"#);
    assert_eq!(count(&try_pass(&parse(&program(&read("%w"), assign)), MERGE).unwrap(), "tf.IfRegion"), 1);
    assert_declines(&program(&read("%v"), assign), MERGE);
    assert_declines(&program(r#""tf.Mystery"() : () -> ()"#, assign), MERGE);
    assert_declines(&program("", &edited(assign, "{is_stateless", r#"{device = "other", is_stateless"#)), MERGE);
}
