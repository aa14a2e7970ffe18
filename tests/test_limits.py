"""What is within a limit converts, and what is past it is refused or left unchecked, without running away."""

import numpy as np
import pytest

from harness import mutations, tensmith

VECTOR = "tensor<?xf32>"
DIALECTS = {"tf": ("tf.WhileRegion", "tf.Yield", "tf.Neg"), "tfl": ("tfl.while", "tfl.yield", "tfl.neg")}
DOUBLING = '"tfl.concatenation"({0}, {0}) {{axis = 0 : i32, fused_activation_function = "NONE"}} : ({1}, {1}) -> {1}'


def loops(folder, depth, dialect, step=None):
    """Loops within loops, which all go on for as long as an input says."""
    loop, end, negate = DIALECTS[dialect]
    body = (step or f'"{negate}"({{0}}) : ({{1}}) -> {{1}}').format(f"%x{depth}", VECTOR)
    for level in range(depth, 0, -1):
        body = f""""{loop}"(%x{level - 1}) (
            {{ ^entry(%unused{level}: {VECTOR}): "{end}"(%go) : (tensor<i1>) -> () }},
            {{ ^entry(%x{level}: {VECTOR}): %y{level} = {body}\n"{end}"(%y{level}) : ({VECTOR}) -> () }}
        ) {{is_stateless = true}} : ({VECTOR}) -> {VECTOR}"""
    text = f"func.func @main(%x0: {VECTOR}, %go: tensor<i1>) -> {VECTOR} {{ %y = {body}\nreturn %y : {VECTOR} }}"
    (folder / "loops.mlir").write_text(text)
    return folder / "loops.mlir"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_loops_nest_eight_deep(dialect, tmp_path, output):
    tensmith.succeed("convert", loops(tmp_path, 8, dialect), "-o", output)
    assert "its loops nest more than 8 deep" in tensmith.refuse(loops(tmp_path, 9, dialect), output)


def test_a_loop_that_keeps_doubling_is_checked_on_other_inputs(tmp_path, output):
    assert "Checked" in tensmith.succeed("convert", loops(tmp_path, 1, "tfl", DOUBLING), "-o", output)


def test_a_loop_of_too_many_turns_is_refused_before_it_runs(tmp_path):
    (tmp_path / "count.mlir").write_text("""func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %first = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %last = stablehlo.constant dense<2000000000> : tensor<i32>
      %0:2 = stablehlo.while(%turn = %first, %y = %x) : tensor<i32>, tensor<f32> cond {
        %more = stablehlo.compare LT, %turn, %last : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.add %turn, %one : tensor<i32>
        %z = stablehlo.cosine %y : tensor<f32>
        stablehlo.return %next, %z : tensor<i32>, tensor<f32>
      }
      return %0#1 : tensor<f32>
    }""")
    np.save(tmp_path / "x.npy", np.float32(1))
    command = ["run", tmp_path / "count.mlir", "--inputs", tmp_path / "x.npy", "-o", tmp_path / "y.npz"]
    assert "it would take 2000000000 turns" in tensmith.execute(command, 1).stderr


def test_inputs_are_not_drawn_for_huge_tensors(output):
    report = tensmith.report("convert", tensmith.DIGITS, "-o", output, "--input-shape", "image=500000,20,20,1")
    assert "too large to run unasked" in report["verification"]["functions"][0]["reason"]


def test_inputs_are_not_drawn_for_a_tensor_out_of_all_proportion(tmp_path, output):
    (tmp_path / "padded.mlir").write_text("""func.func @main(%x: tensor<4xf32>) -> tensor<100000004xf32> {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %0 = stablehlo.pad %x, %zero, low = [100000000], high = [0], interior = [0]
        : (tensor<4xf32>, tensor<f32>) -> tensor<100000004xf32>
      return %0 : tensor<100000004xf32>
    }""")
    assert "too large to run unasked" in tensmith.succeed("convert", tmp_path / "padded.mlir", "-o", output)


def test_an_array_with_a_deeply_nested_header(tmp_path):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x01\x00\x76\x00" + b"{" * 0x76)
    command = ["run", tensmith.DIGITS, "--inputs", tmp_path / "x.npy", "-o", tmp_path / "y.npz"]
    assert "not that of an array" in tensmith.execute(command, 1).stderr


def test_a_list_of_sizes_that_is_reshaped_from_nothing(tmp_path):
    (tmp_path / "empty.mlir").write_text("""func.func @main(%x: tensor<?x0xi32>) -> tensor<3xi32> {
      %three = arith.constant dense<3> : tensor<1xi32>
      %0 = "tfl.reshape"(%x, %three) : (tensor<?x0xi32>, tensor<1xi32>) -> tensor<3xi32>
      return %0 : tensor<3xi32>
    }""")
    np.save(tmp_path / "x.npy", np.zeros((2, 0), np.int32))
    command = ["run", tmp_path / "empty.mlir", "--inputs", tmp_path / "x.npy", "-o", tmp_path / "y.npz"]
    assert "cannot reshape" in tensmith.execute(command, 1).stderr


def test_drawn_inputs_that_ask_for_a_huge_range_are_passed_over(tmp_path, output):
    (tmp_path / "range.mlir").write_text("""func.func @main(%n: tensor<i32>) -> tensor<?xi32> {
      %one = arith.constant dense<1> : tensor<i32>
      %many = arith.constant dense<1000000000> : tensor<i32>
      %end = tfl.mul %n, %many {fused_activation_function = "NONE"} : tensor<i32>
      %0 = "tfl.range"(%n, %end, %one) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<?xi32>
      return %0 : tensor<?xi32>
    }""")
    assert mutations.fault(["convert", tmp_path / "range.mlir", "-o", output]) is None
    assert output.exists()
