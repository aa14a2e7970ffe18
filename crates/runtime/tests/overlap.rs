//! What runs on several threads at once: independent branches, and the turns of a loop that maps.

use std::time::Duration;

use tensmith_ir::{Module, Tensor, text};
use tensmith_ops::Interpreter;
use tensmith_runtime::{Options, Session};

/// Checks a few calls in a row against the reference evaluator, on one thread and on three. Gives the ops of each
/// kernel that the calling thread of three ran or waited for.
fn check(source: &str, calls: &[Vec<Tensor>]) -> Vec<String> {
    let module: Module = text::parse(source, &[tensmith_ops::dialect]).unwrap();
    let (main, mut reference) = (module.function("main").unwrap(), Interpreter::default());
    let mut sessions =
        [1, 3].map(|threads| Session::new(module.clone(), Options { threads, ..Options::default() }).unwrap());
    for inputs in calls {
        let expected = reference.call(&module, main, inputs).map_err(Into::into);
        sessions.iter_mut().for_each(|session| assert_eq!(session.run(main, inputs), expected, "{inputs:?}\n{source}"));
    }
    let layers = sessions[1].profile(main, &calls[0], Duration::ZERO).unwrap();
    layers.iter().map(|layer| layer.ops.iter().map(|(name, _)| &name[4..]).collect::<Vec<_>>().join(" ")).collect()
}

const HANDLE: &str = "tensor<!tf_type.resource<tensor<f32>>>";

/// Two branches, each of which doubles a variable and adds its own input. The first is read between them.
fn two_branches([first, second]: [&str; 2]) -> String {
    let branch = |name: &str, input: &str| {
        format!(
            r#"%{input}_new = "tfl.if"(%go) ({{
              %old = "tfl.read_variable"(%{name}) : ({HANDLE}) -> tensor<f32>
              %twice = "tfl.add"(%old, %old) : (tensor<f32>, tensor<f32>) -> tensor<f32>
              %new = "tfl.add"(%twice, %{input}) : (tensor<f32>, tensor<f32>) -> tensor<f32>
              "tfl.assign_variable"(%{name}, %new) : ({HANDLE}, tensor<f32>) -> ()
              "tfl.yield"(%new) : (tensor<f32>) -> ()
            }}, {{
              "tfl.yield"(%{input}) : (tensor<f32>) -> ()
            }}) : (tensor<i1>) -> tensor<f32>"#
        )
    };
    let handle = |name: &str| {
        format!(
            r#"%{name} = "tfl.var_handle"() {{shared_name = "{name}", initial_value = dense<1.0> : tensor<f32>,
              resource = !tf_type.resource<tensor<f32>>}} : () -> {HANDLE}"#
        )
    };
    format!(
        r#"func.func @main(%go: tensor<i1>, %x: tensor<f32>, %y: tensor<f32>) -> (tensor<f32>, tensor<f32>) {{
          {} {} {}
          %between = "tfl.read_variable"(%{first}) : ({HANDLE}) -> tensor<f32>
          {}
          return %between, %y_new : tensor<f32>, tensor<f32>
        }}"#,
        handle("a"),
        handle("b"),
        branch(first, "x"),
        branch(second, "y"),
    )
}

#[test]
fn branches_overlap_unless_they_share_a_variable() {
    let calls = [true, true, false, true]
        .map(|go| vec![Tensor::from_bools(&[], [go]), Tensor::scalar(3_f32), Tensor::scalar(-5_f32)]);
    let overlaps = |names| check(&two_branches(names), &calls).contains(&"if if".into());
    assert_eq!([["a", "b"], ["a", "a"]].map(overlaps), [true, false]);
}

/// A loop that writes a product of each row of a table to a list. `addend` is added to it.
fn mapping(addend: &str) -> String {
    const CARRIED: &str = "tensor<i32>, tensor<14x1x2xf32>, tensor<1x2xf32>, tensor<14x1x2xf32>";
    let arguments = "%i: tensor<i32>, %list: tensor<14x1x2xf32>, %last: tensor<1x2xf32>, %rows: tensor<14x1x2xf32>";
    format!(
        r#"func.func @main(%table: tensor<14x1x2xf32>, %from: tensor<i32>, %to: tensor<i32>) -> ({CARRIED}) {{
          %ones = arith.constant dense<1.0> : tensor<1x2xf32>
          %end:4 = "tfl.while"(%from, %table, %ones, %table) ({{
          ^bb0({arguments}):
            %more = "tfl.less"(%i, %to) : (tensor<i32>, tensor<i32>) -> tensor<i1>
            "tfl.yield"(%more) : (tensor<i1>) -> ()
          }}, {{
          ^bb0({arguments}):
            %zero = arith.constant dense<0> : tensor<i32>
            %one = arith.constant dense<1> : tensor<i32>
            %weights = arith.constant dense<[[2.0, 1.0], [-1.0, 3.0]]> : tensor<2x2xf32>
            %next = "tfl.add"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
            %row = "tfl.gather"(%rows, %i) {{axis = 0 : i32}} : (tensor<14x1x2xf32>, tensor<i32>) -> tensor<1x2xf32>
            %mixed = "tfl.fully_connected"(%row, %weights) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
            %sum = "tfl.add"(%mixed, {addend}) : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
            %update = "tfl.expand_dims"(%sum, %zero) : (tensor<1x2xf32>, tensor<i32>) -> tensor<1x1x2xf32>
            %corner = "tfl.pack"(%i, %zero, %zero) {{axis = 0 : i32, values_count = 3 : i32}}
              : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<3xi32>
            %new = "tfl.dynamic_update_slice"(%list, %update, %corner)
              : (tensor<14x1x2xf32>, tensor<1x1x2xf32>, tensor<3xi32>) -> tensor<14x1x2xf32>
            "tfl.yield"(%next, %new, %sum, %rows) : ({CARRIED}) -> ()
          }}) : ({CARRIED}) -> ({CARRIED})
          return %end#0, %end#1, %end#2, %end#3 : {CARRIED}
        }}"#
    )
}

fn table_and_bounds([from, to]: [i32; 2]) -> Vec<Tensor> {
    let table = Tensor::vector((0..28).map(|at| at as f32)).reshaped(&[14, 1, 2]);
    vec![table, Tensor::scalar(from), Tensor::scalar(to)]
}

#[test]
fn turns_are_shared_unless_one_needs_another() {
    let calls = [[0, 14], [1, 13], [4, 7], [5, 2], [2, 17], [-3, 12]].map(table_and_bounds);
    // A profile does not look into the lanes.
    let is_shared = |addend| check(&mapping(addend), &calls) == ["while"];
    assert_eq!(["%ones", "%last"].map(is_shared), [true, false]);
}

#[test]
fn a_product_of_every_row_is_taken_ahead_of_the_loop() {
    let first_kernel = |to: i32| {
        let bounds = format!(
            "%start = arith.constant dense<0> : tensor<i32>
             %stop = arith.constant dense<{to}> : tensor<i32>
             %ones ="
        );
        let source =
            mapping("%last").replace("%ones =", &bounds).replace("(%from,", "(%start,").replace("%to)", "%stop)");
        check(&source, &[table_and_bounds([0, 0])]).remove(0)
    };
    assert_eq!([14, 13].map(first_kernel), ["fully_connected", "add"]);
}
