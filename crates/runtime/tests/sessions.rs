//! Control flow, state, open shapes, observers and errors, on small models written as text.

use std::time::Duration;

use tensmith_ir::{Tensor, text};
use tensmith_runtime::{Factors, Layer, Options, Reuse, RunError, Session};

fn session(source: &str) -> Session {
    let module = text::parse(source, &[tensmith_ops::dialect]).unwrap();
    Session::new(module, Options { threads: 2, reuse: Reuse::Once }).unwrap()
}

fn call(session: &mut Session, name: &str, inputs: &[Tensor]) -> Result<Vec<Tensor>, RunError> {
    session.run(session.module().function(name).unwrap(), inputs)
}

fn floats<const N: usize>(values: [f32; N]) -> Tensor {
    Tensor::vector(values)
}

#[test]
fn a_loop_reads_values_from_outside() {
    let mut session = session(
        r#"func.func @main(%x: tensor<1x2xf32>, %turns: tensor<i32>) -> tensor<1x2xf32> {
          %zero = arith.constant dense<0> : tensor<i32>
          %one = arith.constant dense<1> : tensor<i32>
          %swap = arith.constant dense<[[0.0, 1.0], [1.0, 0.0]]> : tensor<2x2xf32>
          %square = "tfl.square"(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32>
          %end:2 = "tfl.while"(%zero, %x) ({
          ^bb0(%i: tensor<i32>, %y: tensor<1x2xf32>):
            %more = "tfl.less"(%i, %turns) : (tensor<i32>, tensor<i32>) -> tensor<i1>
            "tfl.yield"(%more) : (tensor<i1>) -> ()
          }, {
          ^bb0(%i: tensor<i32>, %y: tensor<1x2xf32>):
            %next = "tfl.add"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
            %swapped = "tfl.fully_connected"(%y, %swap) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
            %sum = "tfl.add"(%swapped, %square) : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
            "tfl.yield"(%next, %sum) : (tensor<i32>, tensor<1x2xf32>) -> ()
          }) : (tensor<i32>, tensor<1x2xf32>) -> (tensor<i32>, tensor<1x2xf32>)
          return %end#1 : tensor<1x2xf32>
        }"#,
    );
    for (turns, expected) in [(3, [8.0, 10.0]), (0, [1.0, 2.0]), (1, [3.0, 5.0])] {
        let inputs = [floats([1.0, 2.0]).reshaped(&[1, 2]), Tensor::scalar(turns)];
        assert_eq!(call(&mut session, "main", &inputs).unwrap(), [floats(expected).reshaped(&[1, 2])]);
    }
}

#[test]
fn branches_may_give_different_shapes() {
    let mut session = session(
        r#"func.func @main(%x: tensor<?xf32>, %twice: tensor<i1>) -> tensor<?xf32> {
          %y = "tfl.if"(%twice) ({
            %both = "tfl.concatenation"(%x, %x) {axis = 0 : i32} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
            "tfl.yield"(%both) : (tensor<?xf32>) -> ()
          }, {
            "tfl.yield"(%x) : (tensor<?xf32>) -> ()
          }) : (tensor<i1>) -> tensor<?xf32>
          %negated = "tfl.neg"(%y) : (tensor<?xf32>) -> tensor<?xf32>
          return %negated : tensor<?xf32>
        }"#,
    );
    // More shapes than a session keeps plans for.
    for len in (0..12).chain(0..12) {
        for twice in [true, false] {
            let inputs = [Tensor::vector(vec![2.0_f32; len]), Tensor::from_bools(&[], [twice])];
            let expected = Tensor::vector(vec![-2.0_f32; if twice { 2 * len } else { len }]);
            assert_eq!(call(&mut session, "main", &inputs).unwrap(), [expected]);
        }
    }
}

#[test]
fn variables_last_across_runs_and_functions() {
    let resource = "tensor<!tf_type.resource<tensor<2xf32>>>";
    let read = format!(
        r#"%v = "tfl.var_handle"() {{shared_name = "total", initial_value = dense<1.0> : tensor<2xf32>}}
             : () -> {resource}
           %total = "tfl.read_variable"(%v) : ({resource}) -> tensor<2xf32>"#
    );
    let mut session = session(&format!(
        r#"func.func @add(%x: tensor<2xf32>) {{
          {read}
          %sum = "tfl.add"(%total, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          "tfl.assign_variable"(%v, %sum) : ({resource}, tensor<2xf32>) -> ()
          return
        }}
        func.func @get() -> tensor<2xf32> {{
          {read}
          return %total : tensor<2xf32>
        }}"#
    ));
    for expected in [[1.0, 1.0], [2.0, 11.0], [3.0, 21.0]] {
        assert_eq!(call(&mut session, "get", &[]).unwrap(), [floats(expected)]);
        call(&mut session, "add", &[floats([1.0, 10.0])]).unwrap();
    }
    assert_eq!(call(&mut session.fork(), "get", &[]).unwrap(), [floats([1.0, 1.0])]);
    session.reset_state();
    assert_eq!(call(&mut session, "get", &[]).unwrap(), [floats([1.0, 1.0])]);
}

#[test]
fn a_watcher_sees_every_float_at_any_depth() {
    let mut session = session(
        r#"func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
          %limit = arith.constant dense<[5.0]> : tensor<1xf32>
          %shape = "tfl.shape"(%x) : (tensor<?xf32>) -> tensor<1xi32>
          %len = "tfl.cast"(%shape) : (tensor<1xi32>) -> tensor<1xf32>
          %sum = "tfl.add"(%x, %len) : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xf32>
          %positive = "tfl.relu"(%sum) : (tensor<?xf32>) -> tensor<?xf32>
          %end = "tfl.while"(%positive) ({
          ^bb0(%y: tensor<?xf32>):
            %more = "tfl.less"(%y, %limit) : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xi1>
            "tfl.yield"(%more) : (tensor<?xi1>) -> ()
          }, {
          ^bb0(%y: tensor<?xf32>):
            %square = "tfl.square"(%y) : (tensor<?xf32>) -> tensor<?xf32>
            "tfl.yield"(%square) : (tensor<?xf32>) -> ()
          }) : (tensor<?xf32>) -> tensor<?xf32>
          return %end : tensor<?xf32>
        }"#,
    );
    let module = session.module().clone();
    for _ in 0..2 {
        let mut seen = Vec::new();
        let mut watcher = |value, shape: &[usize], floats: &[f32]| {
            assert_eq!(shape, [1]);
            seen.push(format!("{} {}", module.producer(value).map_or("in", |op| &module[op].name()[4..]), floats[0]));
        };
        session.run_watched(module.function("main").unwrap(), &[floats([1.0])], &mut watcher).unwrap();
        let expected = "cast 1, in 1, add 2, relu 2, in 2, in 2, square 4, in 4, in 4, square 16, in 16, while 16";
        assert_eq!(seen.join(", "), expected);
    }
}

#[test]
fn forks_agree_whatever_shapes_each_has_planned_for() {
    let source = r#"func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
          %swap = arith.constant dense<[[0.0, 1.0], [1.0, 0.0]]> : tensor<2x2xf32>
          %y = "tfl.fully_connected"(%x, %swap) : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
          return %y : tensor<?x2xf32>
        }"#;
    let first = Session::new(text::parse(source, &[tensmith_ops::dialect]).unwrap(), Options::default()).unwrap();
    std::thread::scope(|scope| {
        for (rows, mut fork) in (1..4).map(|rows| (rows, first.fork())) {
            let [input, swapped] = [[1.0, 2.0], [2.0, 1.0]].map(|row| floats(row).broadcast(&[rows, 2]));
            scope.spawn(move || assert_eq!(call(&mut fork, "main", &[input]).unwrap(), [swapped]));
        }
    });
}

#[test]
fn an_observer_sees_each_result_and_replaces_just_that() {
    let mut session = session(
        r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %shape = "tfl.shape"(%x) : (tensor<2xf32>) -> tensor<1xi32>
          %a = "tfl.add"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          %b = "tfl.relu"(%a) : (tensor<2xf32>) -> tensor<2xf32>
          %c = "tfl.reshape"(%b, %shape) : (tensor<2xf32>, tensor<1xi32>) -> tensor<2xf32>
          %d = "tfl.floor"(%c) : (tensor<2xf32>) -> tensor<2xf32>
          %e = "tfl.sub"(%d, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %e : tensor<2xf32>
        }"#,
    );
    let (module, inputs) = (session.module().clone(), [floats([-1.0, 2.0])]);
    let (function, mut seen) = (module.function("main").unwrap(), Vec::new());
    let mut observer = |value, tensor: &Tensor| {
        let name = module[module.producer(value).unwrap()].name();
        seen.push((name, tensor.clone()));
        (name == "tfl.reshape").then(|| floats([7.5, 8.5]))
    };
    assert_eq!(session.run_observed(function, &inputs, &mut observer).unwrap(), [floats([7.0, 4.0])]);
    let names = ["tfl.add", "tfl.relu", "tfl.reshape", "tfl.floor", "tfl.sub"];
    let tensors = [[-2.0, 4.0], [0.0, 4.0], [0.0, 4.0], [7.0, 8.0], [7.0, 4.0]].map(floats);
    assert_eq!(seen, names.into_iter().zip(tensors).collect::<Vec<_>>());

    let error = session.run_observed(function, &inputs, &mut |_, _| Some(floats([0.0]))).unwrap_err();
    assert!(error.to_string().ends_with("its substitute does not fit: expected float32[2], but found float32[1]"));
}

#[test]
fn a_custom_op_runs_on_the_kernel_that_is_registered_for_it() {
    let mut session = session(
        r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "tfl.custom"(%x) {custom_code = "Shift", custom_option = "A"} : (tensor<2xf32>) -> tensor<2xf32>
          %z = "tfl.neg"(%y) : (tensor<2xf32>) -> tensor<2xf32>
          return %z : tensor<2xf32>
        }"#,
    );
    let inputs = &[floats([1.0, 2.0])];
    assert!(call(&mut session, "main", inputs).is_err());
    session.register("Shift", |options, operands| {
        Ok(vec![Tensor::vector(operands[0].values::<f32>().iter().map(|x| x + f32::from(options[0])))])
    });
    assert_eq!(call(&mut session.fork(), "main", inputs).unwrap(), [floats([-66.0, -67.0])]);
    session.register("Shift", |_, _| Ok(vec![floats([0.0])]));
    let message = call(&mut session, "main", inputs).unwrap_err().to_string();
    assert!(message.ends_with("expected float32[2], but found float32[1]"), "{message}");
}

#[test]
fn errors_name_their_cause_and_leave_the_session_usable() {
    let mut session = session(
        r#"func.func @pick(%x: tensor<?xf32>, %y: tensor<?xf32>, %at: tensor<i32>) -> tensor<f32> {
          %sum = "tfl.add"(%x, %y) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> loc("sum")
          %one = "tfl.gather"(%sum, %at) {axis = 0 : i32} : (tensor<?xf32>, tensor<i32>) -> tensor<f32> loc("lookup")
          return %one : tensor<f32>
        }
        func.func @foreign(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = "vendor.magic"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("magic")
          return %y : tensor<2xf32>
        }
        func.func @endless() {
          func.call @endless() : () -> ()
          return
        }"#,
    );
    let (x, at) = (floats([1.0, 2.0]), Tensor::scalar::<i32>);
    let cases = [
        ("pick", vec![x.clone()], "the model takes 3 inputs, but was given 1"),
        ("pick", vec![x.clone(), at(0), at(0)], "input 1: expected float32[?], but found int32[]"),
        ("pick", vec![x.clone(), floats([0.0; 3]), at(0)], "tfl.add at sum: the shapes [2] and [3] do not broadcast"),
        ("pick", vec![x.clone(), x.clone(), at(2)], "tfl.gather at lookup: index 2 is outside an axis of size 2"),
        ("foreign", vec![x.clone()], "vendor.magic at magic: tensmith does not know this op"),
        ("endless", vec![], "it calls itself, which is not supported"),
    ];
    for (name, inputs, expected) in cases {
        let message = call(&mut session, name, &inputs).unwrap_err().to_string();
        assert!(message.ends_with(expected), "{message}");
    }
    assert_eq!(call(&mut session, "pick", &[x.clone(), x, at(1)]).unwrap(), [Tensor::scalar(4.0_f32)]);
}

#[test]
fn a_profile_lists_the_kernels_as_they_ran() {
    let mut session = session(
        r#"func.func @main(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
          %swap = arith.constant dense<[[0.0, 1.0], [1.0, 0.0]]> : tensor<2x2xf32>
          %swapped = "tfl.fully_connected"(%x, %swap) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
          %sum = "tfl.add"(%swapped, %x) : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
          %angle = "core.atan"(%sum) : (tensor<3x2xf32>) -> tensor<3x2xf32>
          return %angle : tensor<3x2xf32>
        }"#,
    );
    let (main, input) = (session.module().function("main").unwrap(), floats([0.5; 6]).reshaped(&[3, 2]));
    let layers = session.profile(main, &[input], Duration::from_millis(1)).unwrap();
    let summary = |layer: &Layer| {
        let ops: Vec<_> = layer.ops.iter().map(|(name, _)| &name[..]).collect();
        (ops.join(" "), layer.kernel, layer.calls, layer.multiply_adds, layer.factors)
    };
    let expected = [
        ("tfl.fully_connected tfl.add".into(), "product", 1, 12, Some(Factors::Floats)),
        ("core.atan".into(), "reference", 1, 0, None),
    ];
    assert_eq!(layers.iter().map(summary).collect::<Vec<_>>(), expected);
    assert!(session.peak(Factors::Bytes).is_normal());
}
