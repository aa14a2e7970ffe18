"""Composites, and the ops that are left to the app, beside what TensorFlow's own converter writes."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from harness import litert, tensmith
from harness.compare import assert_agree

ANCHORS, CLASSES = 48, 3


def save(function, folder, *specs):
    root = tf.Module()
    root.serve = tf.function(function, input_signature=specs, autograph=False)
    tf.saved_model.save(root, str(folder / "model"), signatures=root.serve)
    return folder / "model"


def by_tensorflow(model, ops=(), **settings):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(model))
    vars(converter).update(allow_custom_ops=not ops, **settings)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, *ops]
    model.with_name("theirs.tflite").write_bytes(converter.convert())
    return model.with_name("theirs.tflite")


def custom_ops(path):
    """Each custom op's name, with its options and the types of its results."""
    root = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    return {
        name.decode(): (
            bytes(op.customOptions if op.customOptions is not None else []),
            [graph.tensors[index].type for index in op.outputs],
        )
        for graph in root.subgraphs
        for op in graph.operators
        if (name := root.operatorCodes[op.opcodeIndex].customCode)
    }


def implements(name, **options):
    kinds = {bool: "b", int: "i", float: "f"}
    attrs = (f'attr {{ key: "{k}" value {{ {kinds[type(v)]}: {str(v).lower()} }} }}' for k, v in options.items())
    return tf.function(experimental_implements=f'name: "{name}" {" ".join(attrs)}', autograph=False)


@pytest.mark.parametrize("regular", [False, True])
def test_a_detector_gives_the_detections_of_tensorflows_file(regular, output, tmp_path):
    random = np.random.default_rng(0)
    kernel = random.standard_normal((3, 3, 3, 3 * (5 + CLASSES)), np.float32) / 3
    anchors = random.uniform(0.2, 0.8, (ANCHORS, 4)).astype(np.float32)
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    limits = {"max_detections": 6, "max_classes_per_detection": 1, "nms_score_threshold": 0.3, "nms_iou_threshold": 0.5}

    @implements("TFLite_Detection_PostProcess", num_classes=CLASSES, use_regular_nms=regular, **scales, **limits)
    def dummy(boxes, scores, anchors):
        return tuple(tf.constant(0.0, name=name) for name in ("boxes", "classes", "scores", "count"))

    def detect(image):
        rows = tf.reshape(tf.nn.conv2d(image, kernel, 2, "SAME"), [1, ANCHORS, 5 + CLASSES])
        return dummy(rows[..., :4], tf.sigmoid(rows[..., 4:]), tf.constant(anchors))

    model = save(detect, tmp_path, tf.TensorSpec((1, 8, 8, 3), name="image"))
    theirs, feeds = (
        by_tensorflow(model),
        [{"image": random.standard_normal((1, 8, 8, 3), np.float32)} for _ in range(3)],
    )
    expected = litert.run(theirs, feeds)
    assert expected[0]["output_3"] == [6]
    for source in (model, theirs):
        assert "Checked" in tensmith.succeed("convert", source, "-o", output)
        assert_agree(litert.run(output, feeds), expected)
        assert_agree(tensmith.run(output, feeds, tmp_path), expected)


def test_a_fusable_function_is_its_body_unless_custom_ops_are_allowed(output, tmp_path):
    double = implements("Double", tfl_fusable_op=True, factor=2, slack=0.5)(lambda x: x * 2)
    model, x = save(lambda x: double(x) + 1, tmp_path, tf.TensorSpec((4,), name="x")), np.float32([1, 2, 3, 4])
    tensmith.succeed("convert", model, "-o", output)
    assert_agree(litert.run(output, [{"x": x}]), [{"output_0": x * 2 + 1}])

    assert "Not checked" in tensmith.succeed("convert", model, "-o", output, "--allow-custom")
    ours, theirs = (custom_ops(path)["Double"] for path in (output, by_tensorflow(model)))
    assert flexbuffers.Loads(ours[0]) == flexbuffers.Loads(theirs[0]) == {"factor": 2, "slack": 0.5}

    tensmith.succeed("convert", tmp_path / "theirs.tflite", "-o", output)
    assert custom_ops(output) == {"Double": theirs}


def test_flex_ops_are_written_as_tensorflow_writes_them(output, tmp_path):
    model = save(lambda x: tf.strings.length(tf.strings.as_string(x, 2)) + 1, tmp_path, tf.TensorSpec((4,), name="x"))
    for flags in ([], ["--allow-custom"]):
        assert "--allow-flex" in tensmith.refuse(model, output, *flags)
    tensmith.succeed("convert", model, "-o", output, "--allow-flex")
    ours, theirs = custom_ops(output), custom_ops(by_tensorflow(model, [tf.lite.OpsSet.SELECT_TF_OPS]))
    assert ours.keys() == theirs.keys() == {"FlexAsString", "FlexStringLength"}

    def node(options):
        return tf.compat.v1.NodeDef.FromString(bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes))

    for name, (options, types) in ours.items():
        own, other = node(options), node(theirs[name][0])
        assert (own.op, len(own.input), types) == (other.op, len(other.input), theirs[name][1])
        assert all(other.attr[key] == value for key, value in own.attr.items())
    assert node(ours["FlexAsString"][0]).attr["precision"].i == 2


def test_an_op_of_the_users_own_keeps_its_options(output, tmp_path):
    (tmp_path / "graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Wobble" input: "x"
               attr { key: "T" value { type: DT_FLOAT } } attr { key: "taps" value { list { i: [1, 2] } } } }""")
    flags = ["--input-shape", "x=2"]
    assert "tf.Wobble" in tensmith.refuse(tmp_path / "graph.pbtxt", output, *flags, "--allow-flex")
    tensmith.succeed("convert", tmp_path / "graph.pbtxt", "-o", output, *flags, "--allow-custom")
    options, types = custom_ops(output)["Wobble"]
    assert (flexbuffers.Loads(options), types) == ({"taps": [1, 2]}, [schema.TensorType.FLOAT32])


def test_tensor_lists_are_kept_as_tensorflow_keeps_them(output, tmp_path):
    model = save(lambda x: tf.map_fn(tf.tanh, x), tmp_path, tf.TensorSpec((3, 4), name="x"))
    tensmith.succeed("convert", model, "-o", output, "--keep-tensor-lists")
    theirs = by_tensorflow(model, legalize_custom_tensor_list_ops=True, _experimental_lower_tensor_list_ops=False)
    assert custom_ops(output) == custom_ops(theirs)
    assert "TensorListSetItem" in custom_ops(output)

    tensmith.succeed("convert", model, "-o", output, "--keep-tensor-lists", "--allow-flex")
    theirs = by_tensorflow(model, [tf.lite.OpsSet.SELECT_TF_OPS], _experimental_lower_tensor_list_ops=False)
    assert custom_ops(output).keys() >= custom_ops(theirs).keys() > set()


@pytest.mark.parametrize(
    ("name", "gates"),
    [("LSTMCellSimple", 4), ("LSTMCellSimple,CoupleInputForgetGates", 3), ("LayerNormalizedLstmCellSimple", 4)],
)
def test_a_simple_cell_keeps_its_state(name, gates, output, tmp_path):
    """TensorFlow's converter crashes on these, so the cell's equations are the reference."""
    random = np.random.default_rng(0)
    parameters = [random.standard_normal(shape, np.float32) for shape in [(3 + 2, gates * 5), gates * 5, (5, 2)]]
    parameters += [random.standard_normal(gates * 5, np.float32)] * name.startswith("Layer")

    @tf.function(experimental_implements=name, autograph=False)
    def cell(x, *parameters):
        return x[:, :2] + sum(map(tf.reduce_sum, parameters))

    model = save(lambda x: cell(x, *map(tf.constant, parameters)), tmp_path, tf.TensorSpec((1, 3), name="x"))
    feeds = [{"x": random.standard_normal((1, 3), np.float32)} for _ in range(3)]
    expected, hidden, memory = [], np.zeros((1, 2), np.float32), np.zeros((1, 5), np.float32)
    for feed in feeds:
        sums = (np.concatenate([feed["x"], hidden], 1) @ parameters[0]).reshape(gates, 5)
        for scales in parameters[3:]:
            sums = (sums - sums.mean(1, keepdims=True)) / sums.std(1, keepdims=True) * scales.reshape(gates, 5)
        candidate, *others = sums + parameters[1].reshape(gates, 5)
        *admit, forget, show = (1 / (1 + np.exp(-gate)) for gate in others)
        memory = forget * memory + (admit[0] if admit else 1 - forget) * np.tanh(candidate)
        hidden = (show * np.tanh(memory)) @ parameters[2]
        expected.append({"output_0": hidden})
    assert "in 2 calls" in tensmith.succeed("convert", model, "-o", output)
    assert_agree(litert.run(output, feeds), expected)
    assert_agree(tensmith.run(output, feeds, tmp_path), expected)
