//! Loops, and the ops that indices steer in them, against the reference evaluator.

use tensmith_ir::{Tensor, text};
use tensmith_ops::Interpreter;
use tensmith_runtime::{Options, Session};

const CARRIED: &str = "tensor<i32>, tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>";

/// A function of a table and a number of turns, whose loop carries a counter, the table and two vectors.
fn with_body(body: &str) -> String {
    let arguments = "%i: tensor<i32>, %list: tensor<4x2xf32>, %a: tensor<2xf32>, %b: tensor<2xf32>";
    format!(
        r#"func.func @main(%table: tensor<4x2xf32>, %turns: tensor<i32>) -> ({CARRIED}) {{
          %zero = arith.constant dense<0> : tensor<i32>
          %one = arith.constant dense<1> : tensor<i32>
          %unit = arith.constant dense<1> : tensor<1xi32>
          %zeros = arith.constant dense<0> : tensor<1xi32>
          %row = arith.constant dense<[1, 2]> : tensor<2xi32>
          %first = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
          %second = arith.constant dense<[0.5, 3.0]> : tensor<2xf32>
          %end:4 = "tfl.while"(%zero, %table, %first, %second) ({{
          ^bb0({arguments}):
            %more = "tfl.less"(%i, %turns) : (tensor<i32>, tensor<i32>) -> tensor<i1>
            %started = "tfl.greater_equal"(%i, %zero) : (tensor<i32>, tensor<i32>) -> tensor<i1>
            %both = "tfl.logical_and"(%more, %started) : (tensor<i1>, tensor<i1>) -> tensor<i1>
            "tfl.yield"(%both) : (tensor<i1>) -> ()
          }}, {{
          ^bb0({arguments}):
            %next = "tfl.add"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
            %at = "tfl.reshape"(%i, %unit) : (tensor<i32>, tensor<1xi32>) -> tensor<1xi32>
            %item = "tfl.gather"(%list, %i) {{axis = 0 : i32}} : (tensor<4x2xf32>, tensor<i32>) -> tensor<2xf32>
            %sum = "tfl.add"(%item, %a) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
            %update = "tfl.reshape"(%sum, %row) : (tensor<2xf32>, tensor<2xi32>) -> tensor<1x2xf32>
            {body} : ({CARRIED}) -> ()
          }}) : ({CARRIED}) -> ({CARRIED})
          return %end#0, %end#1, %end#2, %end#3 : {CARRIED}
        }}"#
    )
}

const BODIES: &[&str] = &[
    // The vectors change places, as they are and by way of nodes.
    r#""tfl.yield"(%next, %list, %b, %a)"#,
    r#"%same = "tfl.squeeze"(%b) : (tensor<2xf32>) -> tensor<2xf32>
       "tfl.yield"(%next, %list, %same, %sum)"#,
    // One result is carried twice, and an op with no kernel reads an argument.
    r#""tfl.yield"(%next, %list, %sum, %sum)"#,
    r#"%angle = "core.atan"(%b) : (tensor<2xf32>) -> tensor<2xf32>
       "tfl.yield"(%next, %table, %angle, %sum)"#,
    // An update that is moved back to fit, in the last turn.
    r#"%corner = "tfl.pack"(%next, %i) {axis = 0 : i32, values_count = 2 : i32}
         : (tensor<i32>, tensor<i32>) -> tensor<2xi32>
       %new = "tfl.dynamic_update_slice"(%list, %update, %corner)
         : (tensor<4x2xf32>, tensor<1x2xf32>, tensor<2xi32>) -> tensor<4x2xf32>
       "tfl.yield"(%next, %new, %sum, %b)"#,
    // The same by slices, as TensorFlow's converter writes it.
    r#"%origin = arith.constant dense<0> : tensor<2xi32>
       %all = arith.constant dense<-1> : tensor<2xi32>
       %rest = arith.constant dense<-1> : tensor<1xi32>
       %past = "tfl.add"(%at, %unit) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
       %sizes = "tfl.concatenation"(%at, %rest) {axis = 0 : i32} : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
       %from = "tfl.concatenation"(%past, %zeros) {axis = 0 : i32} : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
       %head = "tfl.slice"(%list, %origin, %sizes) : (tensor<4x2xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x?xf32>
       %tail = "tfl.slice"(%list, %from, %all) : (tensor<4x2xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x2xf32>
       %new = "tfl.concatenation"(%head, %update, %tail) {axis = 0 : i32}
         : (tensor<?x?xf32>, tensor<1x2xf32>, tensor<?x2xf32>) -> tensor<4x2xf32>
       "tfl.yield"(%next, %new, %sum, %b)"#,
    // One condition for a whole vector.
    r#"%two = arith.constant dense<2> : tensor<i32>
       %parity = "tfl.floor_mod"(%i, %two) : (tensor<i32>, tensor<i32>) -> tensor<i32>
       %odd = "tfl.equal"(%parity, %one) : (tensor<i32>, tensor<i32>) -> tensor<i1>
       %new = "tfl.select_v2"(%odd, %sum, %b) : (tensor<i1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
       "tfl.yield"(%next, %list, %new, %sum)"#,
    // Masks along either axis.
    r#"%steps = arith.constant dense<[0, 1, 2, 3]> : tensor<4xi32>
       %blank = arith.constant dense<7.0> : tensor<f32>
       %rows = "tfl.equal"(%steps, %i) : (tensor<4xi32>, tensor<i32>) -> tensor<4xi1>
       %columns = "tfl.less"(%i, %row) : (tensor<i32>, tensor<2xi32>) -> tensor<2xi1>
       %masked = "tfl.select_v2"(%columns, %blank, %list)
         : (tensor<2xi1>, tensor<f32>, tensor<4x2xf32>) -> tensor<4x2xf32>
       %new = "tfl.select"(%rows, %table, %masked)
         : (tensor<4xi1>, tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
       "tfl.yield"(%next, %new, %sum, %b)"#,
];

#[test]
fn loops_agree_with_the_reference_even_in_their_errors() {
    for body in BODIES {
        let module = text::parse(&with_body(body), &[tensmith_ops::dialect]).unwrap();
        let function = module.function("main").unwrap();
        let mut session = Session::new(module.clone(), Options::default()).unwrap();
        // The fifth turn reads past the table.
        for turns in [3, 0, 5, 4, 1] {
            let inputs = &[Tensor::vector((0..8).map(|at| at as f32)).reshaped(&[4, 2]), Tensor::scalar(turns)];
            let expected = Interpreter::default().call(&module, function, inputs).map_err(Into::into);
            assert_eq!(expected.is_ok(), turns < 5, "{body}");
            assert_eq!(session.run(function, inputs), expected, "{turns} turns of {body}");
            assert_eq!(session.run_watched(function, inputs, &mut |_, _, _| {}), expected, "{turns} turns of {body}");
        }
    }
}
