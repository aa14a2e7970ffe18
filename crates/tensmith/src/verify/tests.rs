//! Each test gives the verifier a source and a "conversion" of it, as text.

use super::*;
use crate::Error;

/// A module whose one entry point has the inputs in `arguments`, and the ops in `body`. Each op is named for its result.
fn module(arguments: &str, body: &str) -> Module {
    let named = body.lines().map(|line| match line.trim().split_once(" = ") {
        Some((result, _)) if !line.ends_with('{') => format!("{line} loc(\"{}\")\n", &result[1..]),
        _ => format!("{line}\n"),
    });
    let results = body.rsplit(" : ").next().unwrap();
    let text = format!("func.func @main({arguments}) -> ({results}) {{\n{}}}", named.collect::<String>());
    let mut module =
        tensmith_ir::text::parse(&text, &[tensmith_ops::dialect]).unwrap_or_else(|error| panic!("{error}"));
    tensmith_ir::verify(&module).unwrap();
    crate::model::imply_signature(&mut module, "test".as_ref()).unwrap();
    module
}

/// Checks `body` with `from` replaced by `to` against `body` itself.
fn check(arguments: &str, body: &str, (from, to): (&str, &str)) -> Result<Outcome> {
    assert!(body.contains(from));
    let reference = Reference::prepare(module(arguments, body), None)?;
    Ok(reference.check(&module(arguments, &body.replace(from, to)))?.functions.remove(0).outcome)
}

fn blamed(outcome: Result<Outcome>) -> String {
    match outcome {
        Err(Error::Mismatch { layer, .. }) => layer,
        other => panic!("expected a mismatch, but found {other:?}"),
    }
}

const VECTOR: &str = "%x: tensor<64xf32>";
const CHAIN: &str = r#"%c = arith.constant dense<2.0> : tensor<f32>
    %first = "tfl.tanh"(%x) : (tensor<64xf32>) -> tensor<64xf32>
    %second = "tfl.mul"(%first, %c) : (tensor<64xf32>, tensor<f32>) -> tensor<64xf32>
    %third = "tfl.exp"(%second) : (tensor<64xf32>) -> tensor<64xf32>
    return %third : tensor<64xf32>"#;

#[test]
fn rounding_passes_at_the_outputs() {
    let outcome = check(VECTOR, CHAIN, ("2.0", "2.000001")).unwrap();
    assert!(matches!(outcome, Outcome::Matched { error: 1e-7..1e-5, calls: 1, by_layer: false, .. }), "{outcome:?}");
}

#[test]
fn the_first_layer_that_differs_is_named() {
    assert_eq!(blamed(check(VECTOR, CHAIN, ("2.0", "2.01"))), "second");
    assert_eq!(blamed(check(VECTOR, CHAIN, ("tfl.tanh", "tfl.sin"))), "first");
    assert_eq!(blamed(check(VECTOR, CHAIN, ("tfl.exp", "tfl.log"))), "third");
}

#[test]
fn rounding_that_a_later_layer_amplifies_passes() {
    let body = CHAIN.replace(
        "return %third",
        r#"%big = arith.constant dense<1.0e6> : tensor<f32>
        %wide = "tfl.mul"(%third, %big) : (tensor<64xf32>, tensor<f32>) -> tensor<64xf32>
        %wave = "tfl.sin"(%wide) : (tensor<64xf32>) -> tensor<64xf32>
        return %wave"#,
    );
    assert!(matches!(check(VECTOR, &body, ("2.0", "2.000001")), Ok(Outcome::Matched { by_layer: true, .. })));
}

const TIE: &str = r#"%c = arith.constant dense<[1.0, 1.0]> : tensor<2xf32>
    %size = "tfl.abs"(%x) : (tensor<1xf32>) -> tensor<1xf32>
    %scores = "tfl.mul"(%size, %c) : (tensor<1xf32>, tensor<2xf32>) -> tensor<2xf32>
    %axis = arith.constant dense<0> : tensor<i32>
    %best = "tfl.arg_max"(%scores, %axis) : (tensor<2xf32>, tensor<i32>) -> tensor<i32>
    return %best : tensor<i32>"#;

#[test]
fn a_choice_that_rounding_flips_passes() {
    assert!(matches!(
        check("%x: tensor<1xf32>", TIE, ("1.0]", "1.000001]")),
        Ok(Outcome::Matched { by_layer: true, .. })
    ));
}

#[test]
fn wrong_scores_fail_though_the_choice_is_right() {
    assert_eq!(blamed(check("%x: tensor<1xf32>", TIE, ("1.0]", "0.5]"))), "scores");
}

#[test]
fn state_that_is_not_carried_over_fails() {
    let body = r#"%v = "tfl.var_handle"() {shared_name = "v", initial_value = dense<0.0> : tensor<64xf32>} : () -> HANDLE
        %old = "tfl.read_variable"(%v) : (HANDLE) -> tensor<64xf32>
        %sum = "tfl.add"(%old, %x) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
        "tfl.assign_variable"(%v, %sum) : (HANDLE, tensor<64xf32>) -> ()
        return %sum : tensor<64xf32>"#;
    let body = body.replace("HANDLE", "tensor<!tf_type.resource<tensor<64xf32>>>");
    assert!(matches!(check(VECTOR, &body, ("sum", "sum")), Ok(Outcome::Matched { calls: 2, .. })));
    assert_eq!(blamed(check(VECTOR, &body, ("(%v, %sum)", "(%v, %old)"))), "old");
}

#[test]
fn a_random_model_says_so() {
    let body = r#"%shape = arith.constant dense<4> : tensor<1xi32>
        %noise = "tfl.random_uniform"(%shape) : (tensor<1xi32>) -> tensor<4xf32>
        return %noise : tensor<4xf32>"#;
    assert_eq!(
        check("", body, ("noise", "noise")).unwrap(),
        Outcome::Unchecked { reason: "it draws random numbers".into() }
    );
}

#[test]
fn a_logarithm_is_checked_on_positive_inputs() {
    let body = "%log = \"tfl.log\"(%x) : (tensor<64xf32>) -> tensor<64xf32>\nreturn %log : tensor<64xf32>";
    let reference = Reference::prepare(module(VECTOR, body), None).unwrap();
    assert!(reference.calls[0].inputs[0].to_reals().iter().all(|&x| x > 0.0));
}

fn first_draw(arguments: &str, body: &str) -> Vec<Tensor> {
    let module = module(arguments, body);
    draws(&module, module.function("main").unwrap()).next().unwrap()
}

#[test]
fn indices_are_drawn_across_their_range() {
    let body = r#"%table = arith.constant dense<1.0> : tensor<7x2xf32>
        %wide = "tfl.cast"(%ids) : (tensor<200xi32>) -> tensor<200xi64>
        %rows = "tfl.gather"(%table, %wide) {axis = 0 : i32} : (tensor<7x2xf32>, tensor<200xi64>) -> tensor<200x2xf32>
        return %rows : tensor<200x2xf32>"#;
    let ids = first_draw("%ids: tensor<200xi32>", body)[0].to_i64s();
    assert_eq!((ids.iter().min(), ids.iter().max()), (Some(&0), Some(&6)));
}

#[test]
fn open_axes_differ_unless_the_model_ties_them() {
    let arguments = "%a: tensor<?x?xf32>, %b: tensor<?x?xf32>";
    let shapes = |body| first_draw(arguments, body).iter().map(|input| input.shape().to_vec()).collect::<Vec<_>>();
    assert_eq!(shapes("return %a, %b : tensor<?x?xf32>, tensor<?x?xf32>"), [[2, 3], [4, 5]]);
    let sum = "%sum = \"tfl.add\"(%a, %b) : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>\nreturn %sum : tensor<?x?xf32>";
    assert_eq!(shapes(sum), [[2, 3], [2, 3]]);
}

#[test]
fn a_mask_does_not_hide_the_other_scores() {
    let body = r#"%mask = arith.constant dense<[0.0, 0.0, -1.0e9]> : tensor<3xf32>
        %scores = "tfl.tanh"(%x) : (tensor<3xf32>) -> tensor<3xf32>
        %masked = "tfl.add"(%scores, %mask) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
        return %masked : tensor<3xf32>"#;
    assert_eq!(blamed(check("%x: tensor<3xf32>", body, ("tfl.tanh", "tfl.sin"))), "scores");
}

#[test]
fn a_loop_that_does_not_end_on_one_draw_is_checked_on_the_next() {
    let body = r#"%zero = arith.constant dense<0.0> : tensor<64xf32>
        %axis = arith.constant dense<0> : tensor<i32>
        %end = "tfl.while"(%x) ({
        ^bb0(%y: tensor<64xf32>):
          %below = "tfl.less"(%y, %zero) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xi1>
          %any = "tfl.reduce_any"(%below, %axis) : (tensor<64xi1>, tensor<i32>) -> tensor<i1>
          "tfl.yield"(%any) : (tensor<i1>) -> ()
        }, {
        ^bb0(%y: tensor<64xf32>):
          "tfl.yield"(%y) : (tensor<64xf32>) -> ()
        }) : (tensor<64xf32>) -> tensor<64xf32>
        return %end : tensor<64xf32>"#;
    assert!(matches!(check(VECTOR, body, ("end", "end")), Ok(Outcome::Matched { .. })));
}

#[test]
fn inputs_that_give_nothing_finite_check_nothing() {
    let arrays = crate::Arrays(vec![("input_0".into(), Tensor::vector([f32::NAN; 64]))]);
    let given = Given::all(&crate::Data::from_arrays(arrays), &module(VECTOR, CHAIN), crate::data::Reading::AsGiven);
    let verification =
        Reference::prepare(module(VECTOR, CHAIN), Some(given.unwrap())).unwrap().check(&module(VECTOR, CHAIN));
    assert!(verification.unwrap().to_string().starts_with("Not checked: serving_default: on sample 0 of your inputs"));
}

#[test]
fn a_large_input_with_an_open_batch_is_drawn() {
    let ty = "tensor<?x1280x1280x3xui8>";
    assert_eq!(first_draw(&format!("%x: {ty}"), &format!("return %x : {ty}"))[0].shape(), [2, 1280, 1280, 3]);
}

#[test]
fn equal_elements_are_counted_by_value() {
    let strings = |all: [&'static str; 3]| Tensor::from_strings(&[3], all.map(Into::into).into());
    assert_eq!(accuracy::count_equal(&strings(["a", "b", "c"]), &strings(["b", "b", "c"])), 2);
    let ints = Tensor::vector([1, 256, 3]);
    assert_eq!(accuracy::count_equal(&ints, &Tensor::vector([1, 0, 3])), 2);
    assert_eq!(accuracy::count_equal(&ints, &ints.reshaped(&[3, 1])), 0);
}
