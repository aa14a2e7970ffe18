"""Finds the suites' cases, and saves each with TensorFlow's results for it.

Saved cases are kept under target/, in a folder for each version of their suite's source.
"""

import hashlib
import importlib
import json
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from harness.tensmith import ROOT, TARGET
from suites import kit

TESTS = ROOT / "tests"
SUITES = TESTS / "suites"
SHARED = [SUITES / "kit.py", *sorted(SUITES.rglob("rows.py")), Path(__file__), TESTS / "requirements.txt"]


@dataclass
class Saved:
    """A SavedModel, the feeds of its calls, and what TensorFlow gives for them."""

    model: Path
    feeds: list[kit.Feed]
    expected: list[kit.Feed]
    tolerance: float
    # The file that Keras itself saves the model in, if it is a Keras model.
    keras_file: Path | None


def discover():
    """Each case's name, with the folder to keep it in."""
    folders = {}
    for suite in sorted(set(SUITES.rglob("*.py")) - set(SHARED)):
        importlib.import_module(".".join(suite.relative_to(TESTS).with_suffix("").parts))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in [suite, *SHARED])).hexdigest()[:12]
        folders |= {
            name: TARGET / "cases" / f"{suite.stem}-{digest}" / name for name in kit.CASES if name not in folders
        }
    return folders


def load(folder):
    """The case that is kept in `folder`, which is saved first if need be."""
    if not (folder / "case.json").exists():
        build(folder)
    facts = json.loads((folder / "case.json").read_text())

    def steps(kind):
        return [dict(np.load(folder / f"{kind}.{step}.npz")) for step in range(facts["steps"])]

    keras_file = next(folder.glob("model.*"), None)
    return Saved(folder / "model", steps("inputs"), steps("expected"), facts["tolerance"], keras_file)


def build(folder):
    shutil.rmtree(folder, ignore_errors=True)
    for library in (keras, tf_keras):
        library.utils.set_random_seed(zlib.crc32(folder.name.encode()) % 2**31)
    case = kit.CASES[folder.name]()
    save(case, str(folder / "model"))
    if isinstance(case.model, (keras.Model, tf_keras.Model)):
        case.model.save(folder / ("model.keras" if isinstance(case.model, keras.Model) else "model.h5"))
    loaded = tf.saved_model.load(str(folder / "model"))
    feeds = [case.inputs, *case.then]
    for step, feed in enumerate(feeds):
        outputs = loaded.signatures["serving_default"](**{name: tf.constant(array) for name, array in feed.items()})
        for kind, arrays in (("inputs", feed), ("expected", outputs)):
            np.savez(folder / f"{kind}.{step}.npz", **{name: plain(array) for name, array in arrays.items()})
    (folder / "case.json").write_text(json.dumps({"steps": len(feeds), "tolerance": case.tolerance}))


def save(case, path):
    """Saves the model the way its users would."""
    model = case.model
    specs = [
        tf.TensorSpec(case.shapes.get(name, array.shape), tf.constant(array).dtype, name)
        for name, array in case.inputs.items()
    ]

    def serve(*args):
        if isinstance(model, (keras.Model, tf_keras.Model)):
            result = model(args[0] if len(args) == 1 else list(args), training=False)
        else:
            result = model(*args)
        return {f"output_{i}": tensor for i, tensor in enumerate(tf.nest.flatten(result))}

    if isinstance(model, keras.Model):
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", serve, input_signature=specs)
        archive.write_out(path, verbose=False)
    else:
        root = tf.Module()
        if isinstance(model, tf.Module):
            root.model = model
        root.serve = tf.function(serve, input_signature=specs)
        tf.saved_model.save(root, path, signatures=root.serve)


def plain(tensor):
    """Strings as fixed-width bytes, so that no file needs pickle."""
    array = np.asarray(tensor)
    return array.astype("S") if array.dtype.kind in "OU" else array
