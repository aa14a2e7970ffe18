"""Metadata, read with MediaPipe's schema."""

import runpy
import zipfile
from importlib.metadata import distribution
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from test_tflite_sources import load, store, weights

LABELS = ["ant", "bee", "cat", "dog", "elk"]
MEAN = [120, 110, 100]
FLAGS = ["--normalization", "120,110,100/58"]
IMAGE = weights(1, 8, 8, 3)

# Importing MediaPipe itself would need OpenCV and OpenGL.
SCHEMA_PATH = distribution("mediapipe").locate_file("mediapipe/tasks/metadata/metadata_schema_py_generated.py")
schema = SimpleNamespace(**runpy.run_path(str(SCHEMA_PATH)))


def save(folder, function, keys=("serving_default",)):
    root = tf.Module()
    root.serve = tf.function(function, input_signature=[tf.TensorSpec((1, 8, 8, 3), name="image")], autograph=False)
    tf.saved_model.save(root, str(folder), signatures=dict.fromkeys(keys, root.serve))
    return folder


def scores(image):
    return tf.nn.softmax(tf.reshape(image, [1, -1]) @ weights(192, len(LABELS)))


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS) + "\n")
    return tmp_path / "labels.txt"


@pytest.fixture
def classifier(tmp_path):
    return save(tmp_path / "classifier", scores)


def description(model):
    root = load(model)
    (entry,) = root.metadata
    contents = root.buffers[entry.buffer].data.tobytes()
    assert (entry.name, contents[4:8]) == (b"TFLITE_METADATA", b"M001")
    return schema.ModelMetadataT.InitFromPackedBuf(contents)


def assert_describes_the_classifier(model):
    (graph,) = description(model).subgraphMetadata
    (image,), (classes,) = graph.inputTensorMetadata, graph.outputTensorMetadata
    assert image.content.contentProperties.colorSpace == schema.ColorSpaceType.RGB
    assert (list(image.processUnits[0].options.mean), list(image.processUnits[0].options.std)) == (MEAN, [58] * 3)
    np.testing.assert_allclose([image.stats.min, image.stats.max], (np.array([[0], [255]]) - MEAN) / 58, rtol=1e-6)
    member = zipfile.ZipFile(model).getinfo(classes.associatedFiles[0].name.decode())
    assert member.compress_type == zipfile.ZIP_STORED
    assert zipfile.ZipFile(model).read(member).decode().split() == LABELS
    (found,) = litert.run(model, [{"image": IMAGE}])[0].values()
    np.testing.assert_allclose(found, scores(IMAGE), atol=1e-5)


def test_labels_normalization_and_files_are_packed(classifier, labels, tmp_path, output):
    (tmp_path / "notes.md").write_text("Trained on nothing.")
    flags = ["--labels", labels, *FLAGS, "--attach", tmp_path / "notes.md"]
    assert tensmith.report("convert", classifier, "-o", output, *flags)["bytes"] == output.stat().st_size
    assert_describes_the_classifier(output)
    assert [file.name for file in description(output).associatedFiles] == [b"notes.md"]
    assert zipfile.ZipFile(output).read("notes.md") == b"Trained on nothing."


def test_a_tflite_source_keeps_its_own(classifier, labels, tmp_path, output):
    source = tmp_path / "source.tflite"
    tensmith.succeed("convert", classifier, "-o", source, "--labels", labels, *FLAGS)
    # Another writer lays the same out otherwise, and adds an entry about its own file.
    root = load(source)
    root.metadata.append(type(root.metadata[0])("min_runtime_version", root.metadata[0].buffer))
    store(root, source)
    with zipfile.ZipFile(source, "a") as archive:
        archive.write(labels, labels.name)

    tensmith.succeed("convert", source, "-o", output)
    assert_describes_the_classifier(output)
    assert "--drop-metadata" in tensmith.refuse(source, output, "--labels", labels)
    tensmith.succeed("convert", source, "-o", output, "--drop-metadata")
    assert not load(output).metadata
    assert not zipfile.is_zipfile(output)


def test_associated_files_that_unpack_to_too_much_are_refused(classifier, labels, tmp_path, output):
    source = tmp_path / "source.tflite"
    tensmith.succeed("convert", classifier, "-o", source, "--labels", labels)
    with zipfile.ZipFile(source, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(300 << 20))
    assert "unpack to far more" in tensmith.refuse(source, output)


def test_outputs_are_described_by_name_and_keep_their_places(labels, tmp_path, output):
    model = save(tmp_path / "model", lambda image: {"best": tf.argmax(scores(image), 1), "scores": scores(image)})
    assert "`best`, `scores`" in tensmith.refuse(model, output, "--labels", labels)
    tensmith.succeed("convert", model, "-o", output, "--labels", f"scores={labels}", "--labels", f"best={labels}")
    (described,) = description(output).subgraphMetadata
    kinds = [(edge.name, edge.associatedFiles[0].type) for edge in described.outputTensorMetadata]
    assert kinds == [
        (b"best", schema.AssociatedFileType.TENSOR_VALUE_LABELS),
        (b"scores", schema.AssociatedFileType.TENSOR_AXIS_LABELS),
    ]

    root = load(output)
    root.subgraphs[0].outputs = root.subgraphs[0].outputs[::-1].copy()
    store(root, tmp_path / "swapped.tflite")
    assert "goes by the order" in tensmith.refuse(
        output, tmp_path / "new.tflite", "--order-like", tmp_path / "swapped.tflite"
    )


def test_metadata_that_would_be_untrue_is_refused(classifier, labels, output):
    labels.write_text("background\n" + labels.read_text())
    assert "it has 6 lines" in tensmith.refuse(classifier, output, "--labels", labels)
    assert "one for each channel" in tensmith.refuse(classifier, output, "--normalization", "1,2/255")
    assert "0 to 255" in tensmith.refuse(classifier, output, "--normalization", "0.485/0.229")
    assert "described twice" in tensmith.refuse(classifier, output, *FLAGS, *FLAGS)
    twice = save(labels.with_name("twice"), scores, keys=["serve", "serving_default"])
    assert "--signature" in tensmith.refuse(twice, output, "--attach", labels)
    assert "only a .tflite source" in tensmith.refuse(classifier, output, "--drop-metadata")
