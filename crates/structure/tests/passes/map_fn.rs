use crate::{after, assert_declines, count, edited, parse};

const PASS: &str = "tf-mlrt-while-to-map-fn";

/// Fills a list and an array with the square of each item, and with its sum with a variable's.
const MAP: &str = r#"
!array = tensor<2x!tf_type.resource<tensor<f32>>>
func.func @main(%x: !t) -> (!t, !t) {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %n = "tf.Size"(%x) : (!t) -> !i
  %other = "tf.Rank"(%x) : (!t) -> !i
  %scalar = "tf.Const"() {value = dense<> : tensor<0xi32>} : () -> tensor<0xi32>
  %v = "tf.VarHandleOp"() {shared_name = "v", initial_value = dense<[1.0, 2.0, 4.0]> : !t} : () -> !v
  %list = "tf.TensorListReserve"(%scalar, %n) : (tensor<0xi32>, !i) -> !list
  %array, %flow = "tf.TensorArrayV3"(%n) {dtype = f32, element_shape = #tf_type.shape<>} : (!i) -> (!array, !f)
  %r:8 = "tf.While"(%zero, %zero, %list, %flow, %array, %x, %v, %n) {cond = @cond, body = @body}
    : (!i, !i, !list, !f, !array, !t, !v, !i) -> (!i, !i, !list, !f, !array, !t, !v, !i)
  %squares = "tf.TensorListStack"(%r#2, %scalar) : (!list, tensor<0xi32>) -> !t
  %order = "tf.Const"() {value = dense<[2, 0, 1]> : tensor<3xi32>} : () -> tensor<3xi32>
  %sums = "tf.TensorArrayGatherV3"(%array, %order, %r#3) : (!array, tensor<3xi32>, !f) -> !t
  return %squares, %sums : !t, !t
}
func.func private @cond(%turn: !i, %i: !i, %list: !list, %flow: !f, %array: !array, %x: !t, %v: !v, %n: !i) -> !b {
  %0 = "tf.Less"(%turn, %n) : (!i, !i) -> !b
  %1 = "tf.Less"(%i, %n) : (!i, !i) -> !b
  %2 = "tf.LogicalAnd"(%0, %1) : (!b, !b) -> !b
  return %2 : !b
}
func.func private @body(%turn: !i, %i: !i, %list: !list, %flow: !f, %array: !array, %x: !t, %v: !v, %n: !i)
    -> (!i, !i, !list, !f, !array, !t, !v, !i) {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %at = "tf.Identity"(%i) : (!i) -> !i
  %item = "tf.GatherV2"(%x, %turn, %zero) : (!t, !i, !i) -> !f
  %square = "tf.Mul"(%item, %item) : (!f, !f) -> !f
  %set = "tf.TensorListSetItem"(%list, %at, %square) : (!list, !i, !f) -> !list
  %held = "tf.ResourceGather"(%v, %i) : (!v, !i) -> !f
  %sum = "tf.AddV2"(%item, %held) : (!f, !f) -> !f
  // More
  %ready = "tf.Identity"(%flow) : (!f) -> !f
  %written = "tf.TensorArrayWriteV3"(%array, %i, %sum, %ready) : (!array, !i, !f, !f) -> !f
  %turned = "tf.AddV2"(%one, %turn) : (!i, !i) -> !i
  %next = "tf.AddV2"(%i, %one) : (!i, !i) -> !i
  return %turned, %next, %set, %written, %array, %x, %v, %n : !i, !i, !list, !f, !array, !t, !v, !i
}"#;

#[test]
fn a_map_gives_what_its_loop_gave() {
    let mapped = after(&parse(MAP), PASS);
    assert_eq!(["tf.While", "tf_mlrt.tf_map_fn"].map(|name| count(&mapped, name)), [0, 1]);
    let turn = mapped.function("body/MapFnBody").unwrap().body;
    let names = Vec::from_iter(mapped.ops(turn).map(|op| mapped[op].name().rsplit('.').next().unwrap()));
    let last =
        ["tf_await", "tf_await", "TensorListSetItem", "TensorArrayWriteV3", "tf_promise", "tf_promise", "return"];
    assert!(names.ends_with(&last), "{names:?}");
}

#[test]
fn loops_that_are_no_maps_stay() {
    let edits = [
        // A counter starts elsewhere, stands still, or stops elsewhere.
        (r#""tf.While"(%zero, %zero,"#, r#""tf.While"(%zero, %other,"#),
        (r#""tf.AddV2"(%i, %one)"#, r#""tf.AddV2"(%i, %zero)"#),
        ("%x, %v, %n) {cond", "%x, %v, %other) {cond"),
        (r#""tf.LogicalAnd""#, r#""tf.LogicalOr""#),
        // A list has another length, or an item that is not the turn's is written.
        (r#""tf.TensorArrayV3"(%n)"#, r#""tf.TensorArrayV3"(%other)"#),
        ("(%list, %at, %square)", "(%list, %n, %square)"),
        // A turn needs the one before.
        ("// More", r#"%length = "tf.TensorListLength"(%list) : (!list) -> !i"#),
        ("// More", r#"%old = "tf.TensorArrayReadV3"(%array, %zero, %item) : (!array, !i, !f) -> !f"#),
        ("// More", r#""tf.AssignAddVariableOp"(%v, %x) : (!v, !t) -> ()"#),
        ("// More", r#""tf.Mystery"() : () -> ()"#),
        ("%x, %v, %n : !i", "%x, %v, %next : !i"),
        // Another result is used.
        ("return %squares, %sums", "return %squares, %r#5"),
    ];
    edits.into_iter().for_each(|(from, to)| assert_declines(&edited(MAP, from, to), PASS));
}
