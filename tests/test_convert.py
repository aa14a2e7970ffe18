"""The options of `convert`, and what it promises of every file."""

import flatbuffers
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.core.protobuf import saved_model_pb2

from harness import litert, tensmith
from harness.compare import assert_agree
from harness.tensmith import DIGITS, DIGITS_INPUTS

VECTOR = tf.TensorSpec([3], tf.float32)
X = np.float32([1, -2, 3])


class Accumulator(tf.Module):
    """Two signatures that share a variable."""

    def __init__(self):
        super().__init__()
        self.total = tf.Variable([10.0, 20.0, 30.0])

    @tf.function(input_signature=[VECTOR])
    def add(self, x):
        return {"total": self.total.assign_add(x)}

    @tf.function(input_signature=[VECTOR])
    def scale(self, x):
        return {"scaled": self.total * x}


@pytest.fixture
def accumulator(tmp_path):
    model, path = Accumulator(), tmp_path / "accumulator"
    tf.saved_model.save(model, path, signatures={"add": model.add, "scale": model.scale})
    return path


def save(function, path, *specs):
    root = tf.Module()
    root.serve = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(root, path, signatures=root.serve)
    return path


def outcomes(report):
    return report["verification"]["functions"]


def test_keeps_every_signature_and_the_state_that_they_share(accumulator, output):
    report = tensmith.report("convert", accumulator, "-o", output)
    assert [(outcome["status"], outcome["calls"]) for outcome in outcomes(report)] == [("matched", 2)] * 2
    assert litert.signatures(output) == {"add": (["x"], ["total"]), "scale": (["x"], ["scaled"])}
    calls = [(key, {"x": X}) for key in ("scale", "add", "add", "scale")]
    source = tf.saved_model.load(accumulator)
    assert_agree(litert.run_calls(output, calls), [source.signatures[key](**feed) for key, feed in calls])


def test_run_carries_state_from_call_to_call(accumulator, output, tmp_path):
    tensmith.succeed("convert", accumulator, "-o", output)
    results = tensmith.run(output, [{"x": X}] * 3, tmp_path, "--signature", "add")
    assert [result["total"].tolist() for result in results] == [[11, 18, 33], [12, 16, 36], [13, 14, 39]]


def test_signature_keeps_only_the_one_named(accumulator, output):
    tensmith.succeed("convert", accumulator, "-o", output, "--signature", "scale")
    assert list(litert.signatures(output)) == ["scale"]
    assert litert.run(output, [{"x": X}], "scale")[0]["scaled"].tolist() == [10, -40, 90]


def test_an_unknown_signature_is_refused_with_the_real_ones(accumulator, output):
    message = tensmith.refuse(accumulator, output, "--signature", "predict")
    assert all(f"`{key}`" in message for key in ("predict", "add", "scale"))


def test_tags_choose_among_graphs(output, tmp_path):
    both = saved_model_pb2.SavedModel()
    for function, tags in [(lambda x: {"y": x * 2}, []), (lambda x: {"y": x * 3}, ["gpu"])]:
        graph_file = save(function, tmp_path / "model", VECTOR) / "saved_model.pb"
        both.meta_graphs.extend(saved_model_pb2.SavedModel.FromString(graph_file.read_bytes()).meta_graphs)
        both.meta_graphs[-1].meta_info_def.tags.extend(tags)
    graph_file.write_bytes(both.SerializeToString())
    for flags, factor in [([], 2), (["--tags", "gpu,serve"], 3)]:
        tensmith.succeed("convert", graph_file.parent, "-o", output, *flags)
        assert_agree(litert.run(output, [{"x": X}]), [{"y": X * factor}])
    message = tensmith.refuse(graph_file.parent, output, "--tags", "train")
    assert "`train`" in message and "gpu" in message


def test_input_shape_fixes_open_sizes(output):
    report = tensmith.report("convert", DIGITS, "-o", output, "--input-shape", "image=10,20,20,1")
    assert report["model"]["signatures"][0]["outputs"][0]["shape"] == [10, 10]
    (result,) = litert.run(output, [dict(np.load(DIGITS_INPUTS))])
    assert result["probabilities"].argmax(1).tolist() == list(range(10))


@pytest.mark.parametrize("shape", ["picture=1,20,20,1", "image=1,20,20", "image=1,28,28,1"])
def test_an_input_shape_that_does_not_fit_is_refused(shape, output):
    assert "`image`" in tensmith.refuse(DIGITS, output, "--input-shape", shape)


def test_order_like_keeps_the_order_that_tensorflows_converter_shuffled(output, tmp_path):
    def heads(z, a, m):
        return {f"head_{i}": z * float(i + 2) + a - m for i in range(12)}

    source, old = save(heads, tmp_path / "model", VECTOR, VECTOR, VECTOR), tmp_path / "old.tflite"
    old.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(source)).convert())
    tensmith.succeed("convert", source, "-o", output)
    assert litert.signatures(output) != litert.signatures(old)
    tensmith.succeed("convert", source, "-o", output, "--order-like", old)
    assert litert.signatures(output) == litert.signatures(old)
    feed = {"z": X, "a": X * 10, "m": X * 100}
    assert_agree(litert.run(output, [feed]), [heads(**feed)])
    assert "`image`" in tensmith.refuse(DIGITS, output, "--order-like", old)

    order, unsigned = litert.signatures(old), schema.ModelT.InitFromPackedBuf(old.read_bytes())
    unsigned.signatureDefs, builder = None, flatbuffers.Builder()
    builder.Finish(unsigned.Pack(builder), b"TFL3")
    old.write_bytes(builder.Output())
    tensmith.succeed("convert", source, "-o", output, "--order-like", old)
    assert litert.signatures(output) == order


def test_says_what_was_checked(output):
    text = tensmith.succeed("convert", DIGITS, "-o", output)
    assert f"Wrote {output}" in text
    assert "Checked serving_default against the source on drawn inputs" in text


def test_json_reports_the_file_and_its_check(output):
    report = tensmith.report("convert", DIGITS, "-o", output)
    (outcome,) = outcomes(report)
    assert report["bytes"] == output.stat().st_size
    assert outcome["status"] == "matched"
    assert outcome["error"] <= report["verification"]["tolerance"]


def test_timings_list_the_stages(output):
    lines = tensmith.succeed("convert", DIGITS, "-o", output, "--timings").splitlines()
    assert {"lower", "fuse", "write", "verify"} <= {line.split()[0] for line in lines if line.endswith(" ms")}


@pytest.mark.parametrize(("shape", "calls"), [((10, 20, 20, 1), 1), ((5, 2, 20, 20, 1), 5)])
def test_check_inputs_may_have_an_axis_of_samples(shape, calls, output, tmp_path):
    np.savez(tmp_path / "real.npz", image=np.load(DIGITS_INPUTS)["image"].reshape(shape))
    (outcome,) = outcomes(tensmith.report("convert", DIGITS, "-o", output, "--check-inputs", tmp_path / "real.npz"))
    assert (outcome["status"], outcome["given_inputs"], outcome["calls"]) == ("matched", True, calls)


def test_check_inputs_that_feed_nothing_are_refused(output, tmp_path):
    np.savez(tmp_path / "real.npz", picture=X)
    assert "`picture`" in tensmith.refuse(DIGITS, output, "--check-inputs", tmp_path / "real.npz")


def test_gives_the_same_bytes_each_time_checked_or_not(output):
    tensmith.succeed("convert", DIGITS, "-o", output)
    first = output.read_bytes()
    output.unlink()
    assert "Not checked" in tensmith.succeed("convert", DIGITS, "-o", output, "--no-verify")
    assert output.read_bytes() == first


def test_a_random_model_converts_and_says_that_it_was_not_checked(output, tmp_path):
    source = save(lambda x: {"y": x + tf.random.uniform([100, 3])}, tmp_path / "model", VECTOR)
    assert "Not checked: serving_default: it draws random numbers" in tensmith.succeed("convert", source, "-o", output)
    first, second = (result["y"] - X for result in litert.run(output, [{"x": X}] * 2))
    assert first.min() >= 0 and first.max() <= 1
    assert not np.array_equal(first, second)


def test_ops_lists_the_tables():
    support = tensmith.report("ops")
    core = {op["name"]: op for op in support["core"]}
    assert {"Conv2D", "Erf", "While"} <= set(support["tensorflow"])
    assert (core["core.erf"]["types"], core["tfl.conv_2d"]["types"]) == ([], ["float32"])
    assert "tfl.conv_2d" in tensmith.succeed("ops")
