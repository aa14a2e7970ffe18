"""The passes that form clusters and give them hosts. A module gives the same results after each."""

import random

import numpy as np
import pytest

from harness import tensmith
from harness.compare import assert_agree

TYPES = "!t = tensor<3xf32>\n!i = tensor<i32>\n!b = tensor<i1>\n!v = tensor<!tf_type.resource<tensor<3xf32>>>\n"
X = np.float32([0.5, -2, 3])
OUTSIDE, SOFT = '_xla_outside_compilation = "host"', "allow_soft_placement = true"


def tpu(name="step"):
    return f'_replication_info = "{name}", _xla_compile_device_type = "TPU"'


def saved(folder, text):
    (folder / "before.mlir").write_text(TYPES + text)
    return folder / "before.mlir"


def results(path):
    """Of two calls, which share state."""
    return tensmith.run(path, [{"arr_0": X}, {"arr_0": X[::-1]}], path.parent)


def changed(folder, text, *flags):
    """The text after some passes, which must have kept the results."""
    before, after = saved(folder, text), folder / "after.mlir"
    tensmith.succeed("opt", before, *flags, "-o", after)
    assert_agree(results(after), results(before))
    return after.read_text()


def refusal(folder, text, *flags):
    return tensmith.execute(["opt", saved(folder, text), *flags], 1).stderr


class Program:
    """Random ops on vectors, with a variable, branches and loops. `marks` draws the attributes of each op."""

    def __init__(self, seed, marks):
        self.random, self.marks, self.count = random.Random(seed), marks, 0

    def op(self, lines, name, operands, types, attributes="", regions=""):
        self.count += 1
        attributes = ", ".join(filter(None, [attributes, "" if regions else self.marks(self.random)]))
        result = "" if types.endswith("()") else f"%{self.count} = "
        result = result.replace(" =", ":2 =") if types.endswith("(!i, !t)") else result
        lines.append(f'{result}"tf.{name}"({", ".join(operands)}) {regions} {{{attributes}}} : {types}')
        return f"%{self.count}"

    def block(self, values, length, depth=0):
        """Some lines, and the last vector that they compute."""
        lines, values, pick = [], list(values), lambda: self.random.choice(values[-4:])
        for _ in range(length):
            kind = self.random.choice(["Tanh", "AddV2", "Mul", "Sub", "read", "assign"] + ["if", "while"] * (depth < 2))
            if kind == "assign":
                self.op(lines, "AssignVariableOp", ["%state", pick()], "(!v, !t) -> ()")
            elif kind == "read":
                values.append(self.op(lines, "ReadVariableOp", ["%state"], "(!v) -> !t"))
            elif kind in ("if", "while"):
                values.append((self.branch if kind == "if" else self.loop)(lines, values, depth + 1))
            else:
                operands = [pick()] if kind == "Tanh" else [pick(), pick()]
                values.append(self.op(lines, kind, operands, f"({', '.join('!t' for _ in operands)}) -> !t"))
        return "\n".join(lines), values[-1]

    def branch(self, lines, values, depth):
        best = self.op(lines, "ArgMax", [values[-1], "%zero"], "(!t, !i) -> !i")
        holds = self.op(lines, "Less", [best, "%one"], "(!i, !i) -> !b")
        sides = [self.block(values, 3, depth) for _ in range(2)]
        regions = ", ".join(f'{{ {text}\n"tf.Yield"({last}) : (!t) -> () }}' for text, last in sides)
        return self.op(lines, "IfRegion", [holds], "(!b) -> !t", "is_stateless = false", f"({regions})")

    def loop(self, lines, values, depth):
        turn, carried, test, step = f"%turn{depth}", f"%carried{depth}", [], []
        entry = f"^entry({turn}: !i, {carried}: !t):\n"
        holds = self.op(test, "LessEqual", [turn, "%one"], "(!i, !i) -> !b")
        text, last = self.block([*values, carried], 3, depth)
        following = self.op(step, "AddV2", [turn, "%one"], "(!i, !i) -> !i")
        condition = f'{{ {entry}{test[0]}\n"tf.Yield"({holds}) : (!b) -> () }}'
        body = f'{{ {entry}{text}\n{step[0]}\n"tf.Yield"({following}, {last}) : (!i, !t) -> () }}'
        operands, regions = ["%zero", values[-1]], f"({condition}, {body})"
        return self.op(lines, "WhileRegion", operands, "(!i, !t) -> (!i, !t)", "is_stateless = false", regions) + "#1"


def main(body, result):
    return f"""func.func @main(%x: !t) -> (!t, !t) {{
      %zero = "tf.Const"() {{value = dense<0> : !i}} : () -> !i
      %one = "tf.Const"() {{value = dense<1> : !i}} : () -> !i
      %state = "tf.VarHandleOp"() {{shared_name = "state", initial_value = dense<0.25> : !t}} : () -> !v
      {body}
      %kept = "tf.ReadVariableOp"(%state) : (!v) -> !t
      return {result}, %kept : !t, !t
    }}"""


def cluster(body, result, attributes=SOFT):
    return f'%y = "tf_device.cluster"() ({{ {body}\ntf_device.return {result} : !t }}) {{{attributes}}} : () -> !t'


@pytest.mark.parametrize("seed", range(12))
def test_clusters_by_device(seed, tmp_path):
    program = Program(seed, lambda random: f'device = "{random.choice(["gpu", "gpu", "npu", ""])}"')
    after = changed(tmp_path, main(*program.block(["%x"], 30)), "-tf-device-cluster-formation")
    assert 1 < after.count('"tf_device.launch"') < 30


@pytest.mark.parametrize("seed", range(20))
def test_a_host_for_any_ops(seed, tmp_path):
    program = Program(seed, lambda random: OUTSIDE * (random.random() < 0.4))
    after = changed(tmp_path, main(cluster(*program.block(["%x"], 14)), "%y"), "-tf-extract-outside-compilation")
    assert "tf._XlaRecvAtHost" in after
    assert "_xla_outside_compilation =" not in after


REPLICATED = f"""func.func @main(%x: !t) -> (!t, !t) {{
  %other = "tf.Neg"(%x) : (!t) -> !t
  %each = "tf.TPUReplicatedInput"(%x, %other) : (!t, !t) -> !t
  %all = "tf.TPUReplicatedInput"(%x) {{is_packed = true}} : (!t) -> !t
  "tf.TPUReplicateMetadata"() {{{tpu()}, num_replicas = 2, {SOFT}}} : () -> ()
  %0 = "tf.Relu"(%each) {{{tpu()}}} : (!t) -> !t
  %between = "tf.Abs"(%x) : (!t) -> !t
  %1 = "tf.Mul"(%0, %between) {{{tpu()}, {OUTSIDE}}} : (!t, !t) -> !t
  %2 = "tf.AddV2"(%1, %all) {{{tpu()}}} : (!t, !t) -> !t
  %y:2 = "tf.TPUReplicatedOutput"(%2) : (!t) -> (!t, !t)
  return %y#0, %y#1 : !t, !t
}}"""


@pytest.mark.parametrize(("flag", "has_host"), [("-tf-tpu-cluster-formation", False), ("-tf-xla-bridge", True)])
def test_each_replica_runs_the_cluster(flag, has_host, tmp_path):
    after = changed(tmp_path, REPLICATED, flag)
    assert "tf_device.replicate([%arg0, %0] as" in after
    assert ("tf._XlaSendFromHostV2" in after) == has_host
    expected = [np.maximum(each, 0) * abs(X) + X for each in (X, -X)]
    np.testing.assert_allclose(list(results(tmp_path / "after.mlir")[0].values()), expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"tf.Abs"(%x)', '"tf.Abs"(%0)', "must run after some ops of a cluster and ahead of others"),
        ("num_replicas = 2", "num_replicas = 3", "it has 2 values, and there are 3 replicas"),
        (f"{tpu()}, num_replicas", f"{tpu('other')}, num_replicas", "describes `step`"),
    ],
)
def test_a_computation_that_does_not_fit_together(old, new, cause, tmp_path):
    assert cause in refusal(tmp_path, REPLICATED.replace(old, new), "-tf-tpu-cluster-formation")


WORDS = """%words = "tf.Const"() {value = dense<["a", "b", "c"]> : !words} : () -> !words
  %index = "tf.ArgMax"(%x, %zero) : (!t, !i) -> !i
  %word = "tf.GatherV2"(%words, %index, %zero) : (!words, !i, !i) -> tensor<!tf_type.string>
  %same = "tf.Equal"(%words, %word) : (!words, tensor<!tf_type.string>) -> tensor<3xi1>
  %hot = "tf.Cast"(%same) : (tensor<3xi1>) -> !t""".replace("!words", "tensor<3x!tf_type.string>")
MARK = ["-tf-mark-ops-for-outside-compilation", "-tf-extract-outside-compilation"]


def test_strings_are_the_hosts(tmp_path):
    text = main(cluster(WORDS, "%hot"), "%y")
    assert changed(tmp_path, text, MARK[0]).count("_xla_outside_compilation") == 3
    assert "tf_type.string" not in changed(tmp_path, text, *MARK).partition('"tf_device.cluster"')[2]
    assert "allow_soft_placement" in refusal(tmp_path, main(cluster(WORDS, "%hot", ""), "%y"), *MARK)


def test_a_pair_that_would_wait_for_ever_is_refused(tmp_path, output):
    after = changed(tmp_path, main(cluster(WORDS, "%hot"), "%y"), *MARK)
    (tmp_path / "after.mlir").write_text(after.replace('send_key = "host_compute_channel_0', 'send_key = "other', 1))
    assert "would wait here for ever" in tensmith.refuse(tmp_path / "after.mlir", output)


@pytest.mark.parametrize(("job", "is_clustered"), [("ps", True), ("worker", False)])
def test_a_parameter_server_decides_the_route(job, is_clustered, tmp_path):
    text = f"""
      func.func @main(%x: !t) -> !t {{
        %state = "tf.VarHandleOp"() {{shared_name = "state", initial_value = dense<0.25> : !t}} : () -> !v
        %0 = func.call @step(%x, %state) : (!t, !v) -> !t
        return %0 : !t
      }}
      func.func private @step(%x: !t, %state: !v {{tf.device = "/job:{job}/task:0/device:CPU:0"}}) -> !t {{
        %0 = "tf.StatefulPartitionedCall"(%x, %state) {{f = @compiled, _XlaMustCompile = true}} : (!t, !v) -> !t
        return %0 : !t
      }}
      func.func private @compiled(%x: !t, %state: !v) -> !t {{
        %zero = "tf.Const"() {{value = dense<0> : !i}} : () -> !i
        {WORDS}
        "tf.AssignAddVariableOp"(%state, %hot) : (!v, !t) -> ()
        %0 = "tf.ReadVariableOp"(%state) : (!v) -> !t
        return %0 : !t
      }}"""
    assert ("tf_device.parallel_execute" in changed(tmp_path, text, "-tf-xla-bridge")) == is_clustered
    assert "tf_device.cluster" in changed(tmp_path, text, "-tf-xla-cluster-formation")
