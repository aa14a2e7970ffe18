//! An LSTM as TensorFlow's converter spells it out in a loop, and loops that are nearly one.

use std::time::Duration;

use tensmith_ir::{Tensor, text};
use tensmith_ops::Interpreter;
use tensmith_runtime::{Options, Session};

const LSTM: &str = r#"
    !state = tensor<2x1xf32>
    !sums = tensor<2x4xf32>
    !list = tensor<3x2x1xf32>
    !last = tensor<1x2x1xf32>
    !int = tensor<i32>
    func.func @main(%rows: !list, %start: !state, %blank: !last) -> (!int, !list, !last, !state, !state) {
      %zero = arith.constant dense<0> : !int
      %end:5 = "tfl.while"(%zero, %rows, %blank, %start, %start) ({
      ^bb0(%i: !int, %list: !list, %last: !last, %h: !state, %c: !state):
        %turns = arith.constant dense<3> : !int
        %more = "tfl.less"(%i, %turns) : (!int, !int) -> tensor<i1>
        "tfl.yield"(%more) : (tensor<i1>) -> ()
      }, {
      ^bb0(%i: !int, %list: !list, %last: !last, %h: !state, %c: !state):
        %one = arith.constant dense<1> : !int
        %weights = arith.constant dense<[[0.5], [-1.0], [2.0], [0.25]]> : tensor<4x1xf32>
        %recurrent = arith.constant dense<[[-0.75], [1.5], [0.5], [1.0]]> : tensor<4x1xf32>
        %bias = arith.constant dense<[0.1, 0.2, -0.3, 0.4]> : tensor<4xf32>
        %next = "tfl.add"(%i, %one) : (!int, !int) -> !int
        %row = "tfl.gather"(%rows, %i) {axis = 0 : i32} : (!list, !int) -> !state
        %of_row = "tfl.fully_connected"(%row, %weights) : (!state, tensor<4x1xf32>) -> !sums
        %of_h = "tfl.fully_connected"(%h, %recurrent, %bias) : (!state, tensor<4x1xf32>, tensor<4xf32>) -> !sums
        %both = "tfl.add"(%of_row, %of_h) : (!sums, !sums) -> !sums
        %sums = "tfl.add"(%both, %bias) : (!sums, tensor<4xf32>) -> !sums
        %gate:4 = "tfl.split"(%one, %sums) {num_splits = 4 : i32} : (!int, !sums) -> (!state, !state, !state, !state)
        %admit = "tfl.logistic"(%gate#0) : (!state) -> !state
        %forget = "tfl.logistic"(%gate#1) : (!state) -> !state
        %candidate = "tfl.tanh"(%gate#2) : (!state) -> !state
        %show = "tfl.logistic"(%gate#3) : (!state) -> !state
        %kept = "tfl.mul"(%forget, %c) : (!state, !state) -> !state
        %admitted = "tfl.mul"(%admit, %candidate) : (!state, !state) -> !state
        %new_c = "tfl.add"(%kept, %admitted) : (!state, !state) -> !state
        %shown = "tfl.tanh"(%new_c) : (!state) -> !state
        %new_h = "tfl.mul"(%show, %shown) : (!state, !state) -> !state
        %item = "tfl.expand_dims"(%new_h, %zero) : (!state, !int) -> !last
        %corner = "tfl.pack"(%i, %zero, %zero) {axis = 0 : i32, values_count = 3 : i32}
          : (!int, !int, !int) -> tensor<3xi32>
        %new_list = "tfl.dynamic_update_slice"(%list, %item, %corner) : (!list, !last, tensor<3xi32>) -> !list
        "tfl.yield"(%next, %new_list, %item, %new_h, %new_c) : (!int, !list, !last, !state, !state) -> ()
      }) : (!int, !list, !last, !state, !state) -> (!int, !list, !last, !state, !state)
      return %end#0, %end#1, %end#2, %end#3, %end#4 : !int, !list, !last, !state, !state
    }"#;

/// Each is a change to the text, and whether it is then still an LSTM.
const CHANGES: &[(&str, &str, bool)] = &[
    ("", "", true),
    ("(%forget, %c)", "(%c, %show)", true),
    ("(%gate#2)", "(%gate#0)", true),
    ("(%forget, %c)", "(%forget, %h)", false),
    ("(%h, %recurrent", "(%c, %recurrent", false),
    (r#""tfl.tanh"(%new_c)"#, r#""tfl.tanh"(%c)"#, false),
    (r#""tfl.tanh"(%gate#2)"#, r#""tfl.relu"(%gate#2)"#, false),
    (r#""tfl.add"(%both"#, r#""tfl.sub"(%both"#, false),
    ("(%new_h, %zero)", "(%new_c, %zero)", false),
    ("(%i, %zero, %zero)", "(%next, %zero, %zero)", false),
    ("dense<3> : !int", "dense<2> : !int", false),
];

#[test]
fn just_the_loops_that_are_lstms_run_as_such() {
    let floats = |shape: &[usize]| Tensor::vector((0..shape.iter().product()).map(|at: usize| (at as f32 - 2.5).sin()));
    let inputs = &[&[3, 2, 1][..], &[2, 1], &[1, 2, 1]].map(|shape| floats(shape).reshaped(shape));
    for &(old, new, is_lstm) in CHANGES {
        let module = text::parse(&LSTM.replace(old, new), &[tensmith_ops::dialect]).unwrap();
        let main = module.function("main").unwrap();
        let expected = Interpreter::default().call(&module, main, inputs).unwrap();
        let mut session = Session::new(module, Options::default()).unwrap();
        for (actual, expected) in session.run(main, inputs).unwrap().iter().zip(&expected) {
            let is_close = actual.to_reals().iter().zip(expected.to_reals()).all(|(a, b)| (a - b).abs() < 1e-5);
            assert!(is_close && actual.ty() == expected.ty(), "with {new}: {actual:?} is not {expected:?}");
        }
        let layers = session.profile(main, inputs, Duration::ZERO).unwrap();
        assert_eq!(layers.iter().any(|layer| layer.kernel == "lstm"), is_lstm, "with {new}");
    }
}
