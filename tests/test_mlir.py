"""MLIR text as upstream writes it, and single passes on it."""

import re

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.compare import assert_agree

X = np.float32([[1, -2, 3], [-4, 5, 6]])

MIXED = """
!rows = tensor<2x3xf32>
func.func @main(%x: !rows) -> tensor<2x5xf32> attributes {tf.entry_function = {inputs = "x:0", outputs = "y:0"}} {
  %two = "tfl.pseudo_const"() <{value = dense<2.0> : !rows}> : () -> !rows
  %ends = arith.constant dense<[[0, 0], [1, 1]]> : tensor<2x2xi32>
  %0, %done = tfl.control_node controls "tf.Relu"(%x) : (!rows) -> !rows
  %1 = tfl.mul %0, %two {fused_activation_function = "NONE"} : !rows
  %2 = "tfl.mirror_pad"(%1, %ends) <{mode = #tfl<mirror_pad_attr REFLECT>}>
      : (!rows, tensor<2x2xi32>) -> tensor<2x5xf32>
  return %2 : tensor<2x5xf32>
}
"""

SAVED = """
!rows = tensor<2x3xf32>
!variable = tensor<!tf_type.resource<tensor<f32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "gain",
      type = tensor<f32>, value = dense<3.0> : tensor<f32>} : () -> ()
  func.func @scale(%x: !rows {tf_saved_model.index_path = ["x"]}, %gain: !variable {tf_saved_model.bound_input = @gain})
      -> (!rows {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["serving_default"]} {
    %0 = "tf.ReadVariableOp"(%gain) : (!variable) -> tensor<f32>
    %1 = "tf.Mul"(%x, %0) : (!rows, tensor<f32>) -> !rows
    return %1 : !rows
  }
}
"""

ISLANDS = """
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = tf_executor.graph {
    %a, %first = tf_executor.island wraps "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    %b, %second = tf_executor.island(%first) wraps "tf.Abs"(%a) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %b, %second : tensor<f32>, !tf_executor.control
  }
  return %0 : tensor<f32>
}
"""


def written(tmp_path, text):
    (tmp_path / "model.mlir").write_text(text)
    return tmp_path / "model.mlir"


@pytest.mark.parametrize(
    ("text", "expected"),
    [(MIXED, np.pad(np.maximum(X, 0) * 2, [(0, 0), (1, 1)], "reflect")), (SAVED, X * 3)],
    ids=["tf_and_tfl", "saved_model"],
)
def test_module_converts_with_its_names(text, expected, tmp_path, output):
    tensmith.succeed("convert", written(tmp_path, text), "-o", output)
    assert_agree(litert.run(output, [{"x": X}]), [{"y": expected}])


@pytest.mark.parametrize("passes", ["", "tf-standard-pipeline,tf-functional-control-flow-to-regions"])
def test_what_tensorflow_prints(passes, tmp_path, output):
    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def function(x):
        left, right = tf.split(x, 2)
        total = tf.while_loop(lambda x: tf.reduce_sum(x) < 50, lambda x: [x + tf.abs(right)], [left])[0]
        return tf.cond(x[0, 0] > 0, lambda: tf.cast(total, tf.int32), lambda: tf.argsort(left))

    text = tf.mlir.experimental.convert_function(function.get_concrete_function(), passes)
    assert ("tf.WhileRegion" if passes else "tf_executor.island") in text
    tensmith.succeed("convert", written(tmp_path, text), "-o", output)
    [name], [result] = litert.signatures(output)["serving_default"]
    assert_agree(litert.run(output, [{name: X}, {name: -X}]), [{result: function(X)}, {result: function(-X)}])


def test_syntax_error_shows_its_place(tmp_path, output):
    message = tensmith.refuse(written(tmp_path, ISLANDS.replace("%b, %second :", "%b, %third :")), output)
    line = "    tf_executor.fetch %b, %third : tensor<f32>, !tf_executor.control"
    assert f"model.mlir:6:27: `%third` is not defined\n{line}\n{' ' * 26}^" in message


def test_opt_takes_upstream_flags_and_prints_each_step(tmp_path):
    flags = ["-tf-executor-to-functional-conversion", "--tfl-legalize-tf", "-canonicalize", "--raise"]
    steps = tensmith.succeed("opt", written(tmp_path, ISLANDS), *flags, "-mlir-print-ir-after-all").split("// -----")
    assert [re.search(r"// After (\S+), in [\d.]+ ms", step)[1] for step in steps] == [
        "tf-executor-to-functional-conversion",
        "lower",
        "simplify",
        "raise",
    ]
    assert [re.findall(r'= "(\S+)"\(', step) for step in steps[::3]] == [
        ["tf.Neg", "tf.Abs"],
        ["stablehlo.negate", "stablehlo.abs"],
    ]


MARKED = """
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tfl.abs"(%x) {tac.device = "GPU", tac.inference_type = "FLOAT"} : (tensor<f32>) -> tensor<f32>
  %1 = "tfl.neg"(%0) {tac.device = "CPU", tac.inference_type = "FLOAT"} : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
"""
RAISE = "tfl-raise-target-subgraphs"


@pytest.mark.parametrize(
    ("flag", "calls"),
    [
        (f"-{RAISE}", 2),
        (f"-{RAISE}=skip-raise-cpu-ops=true", 1),
        (f"--{RAISE}=ignore-inference-type skip-raise-cpu-ops=false", 2),
        (f"-pass-pipeline=builtin.module(cse, func.func({RAISE}{{skip-raise-cpu-ops}}),dce)", 1),
    ],
)
def test_opt_takes_pass_options_as_upstream_spells_them(flag, calls, tmp_path, output):
    raised = tensmith.succeed("opt", written(tmp_path, MARKED), flag)
    assert raised.count("call @") == calls
    tensmith.succeed("convert", written(tmp_path, raised), "-o", output)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        (f"-{RAISE}=skip-cpu=true", "has no option `skip-cpu`; it has `skip-raise-cpu-ops`, `ignore-inference-type`"),
        (f"-{RAISE}=skip-raise-cpu-ops=maybe", "is true or false, and not `maybe`"),
        ("-cse=deep", "`cse` has no option `deep`; it has none"),
        ("-pass-pipeline=builtin.module(cse", "lacks a `)`"),
        ("-pass-pipeline=builtin.module(guess)", "there is no pass `guess`"),
    ],
)
def test_opt_refuses_what_it_does_not_know(flag, cause, tmp_path):
    assert cause in tensmith.execute(["opt", written(tmp_path, MARKED), flag], 1).stderr


def test_map_fn_of_tensorflow_becomes_a_map(tmp_path, output):
    function = tf.function(lambda x: tf.map_fn(lambda row: row * tf.reduce_sum(row), x))
    text = tf.mlir.experimental.convert_function(function.get_concrete_function(tf.TensorSpec(X.shape)))
    mapped = tensmith.succeed("opt", written(tmp_path, text), "--unwrap-executors", "-tf-mlrt-while-to-map-fn")
    assert "tf_mlrt.tf_map_fn" in mapped
    tensmith.succeed("convert", written(tmp_path, mapped), "-o", output)
    [name], [result] = litert.signatures(output)["serving_default"]
    assert_agree(litert.run(output, [{name: X}]), [{result: function(X)}])


def test_branches_on_one_condition_are_converted_to_one(tmp_path, output):
    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def function(x):
        holds = x[0, 0] > 0
        y = tf.cond(holds, lambda: tf.sin(x), lambda: tf.cos(x))
        return tf.cond(holds, lambda: y * x, lambda: y - x) + tf.abs(y)

    text = tf.mlir.experimental.convert_function(function.get_concrete_function(), "")
    tensmith.succeed("convert", written(tmp_path, text), "-o", output)
    assert tensmith.succeed("opt", output).count('"tfl.if"') == 1
    [name], [result] = litert.signatures(output)["serving_default"]
    assert_agree(litert.run(output, [{name: X}, {name: -X}]), [{result: function(X)}, {result: function(-X)}])


def test_opt_lists_its_passes_and_runs_each_alone(tmp_path):
    names = re.findall(
        r"^ {6}--(?!pass-pipeline)([\w-]+)", tensmith.succeed("opt", "--help").partition("Passes:")[2], re.MULTILINE
    )
    assert {"inline", "fuse", "legalize", "raise"} <= set(names)
    core = written(tmp_path, tensmith.succeed("opt", written(tmp_path, MIXED), "--import"))
    assert all("func.func @main" in tensmith.succeed("opt", core, f"--{name}") for name in names)


TEXT = "tensor<!tf_type.string>"
WRITE = f"""%handle, %flow = "tf.TensorArrayV3"(%one) {{dtype = f32}}
      : (tensor<i32>) -> (tensor<2x!tf_type.resource>, tensor<f32>)
  %y = "tf.TensorArrayWriteV3"(%text, %one, %x, %flow)
      : ({TEXT}, tensor<i32>, tensor<4xf32>, tensor<f32>) -> tensor<f32>"""
BATCH = f"""%rows = "tf.TensorSliceDataset"(%x) : (tensor<4xf32>) -> tensor<!tf_type.variant>
  %batches = "tf.BatchDatasetV2"(%rows, %one, %text)
      : (tensor<!tf_type.variant>, tensor<i32>, {TEXT}) -> tensor<!tf_type.variant>
  %count = "tf.DatasetCardinality"(%batches) : (tensor<!tf_type.variant>) -> tensor<i64>
  %y = "tf.Cast"(%count) : (tensor<i64>) -> tensor<f32>"""


@pytest.mark.parametrize(("ops", "cause"), [(WRITE, "the same array"), (BATCH, "one constant boolean")])
def test_a_string_in_place_of_a_flag_is_refused(ops, cause, tmp_path, output):
    (tmp_path / "model.mlir").write_text(f"""func.func @main(%x: tensor<4xf32>) -> tensor<f32> {{
      %text = "tf.Const"() {{value = dense<"a"> : {TEXT}}} : () -> {TEXT}
      %one = "tf.Const"() {{value = dense<1> : tensor<i32>}} : () -> tensor<i32>
      {ops}
      return %y : tensor<f32>
    }}""")
    assert cause in tensmith.refuse(tmp_path / "model.mlir", output)


def test_a_scatter_at_strings_is_refused(tmp_path, output):
    (tmp_path / "model.mlir").write_text("""!places = tensor<2x1x!tf_type.string>
    func.func @main(%x: tensor<4xf32>, %at: !places, %new: tensor<2xf32>) -> tensor<4xf32> {
      %y = "stablehlo.scatter"(%x, %at, %new) <{scatter_dimension_numbers = #stablehlo.scatter<
          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}>
          ({ ^entry(%a: tensor<f32>, %b: tensor<f32>): stablehlo.return %b : tensor<f32> })
          : (tensor<4xf32>, !places, tensor<2xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    assert "stablehlo.scatter" in tensmith.refuse(tmp_path / "model.mlir", output)


def test_an_unsigned_stride_is_narrowed_as_it_is_evaluated(tmp_path, output):
    (tmp_path / "model.mlir").write_text("""!bound = tensor<1xui64>
    func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
      %zero = arith.constant dense<0> : !bound
      %back = arith.constant dense<18446744073709551614> : !bound
      %y = "tfl.strided_slice"(%x, %zero, %zero, %back) {begin_mask = 1 : i32, end_mask = 1 : i32}
          : (tensor<4xf32>, !bound, !bound, !bound) -> tensor<2xf32>
      return %y : tensor<2xf32>
    }""")
    tensmith.succeed("convert", tmp_path / "model.mlir", "-o", output)
    (found,) = tensmith.run(output, [{"input_0": np.float32([1, 2, 3, 4])}], tmp_path)[0].values()
    assert found.tolist() == [4, 2]
