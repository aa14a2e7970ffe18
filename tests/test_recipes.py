"""Recipes, the search for one, and statistics that are saved apart from the samples."""

import itertools
import json

import numpy as np
import pytest
import tensorflow as tf

from harness import litert, tensmith
from harness.compare import sqnr
from harness.quantized import TYPES, Subject, matrix, normal
from harness.tensmith import DIGITS, DIGITS_INPUTS, ROOT

STORED = ROOT / "tests" / "stored"


@pytest.fixture(scope="module")
def mlp(tmp_path_factory):
    """Four layers, of which the third reads values far from zero, and so loses the most."""
    np.random.seed(4)
    weights, extra = [matrix(64, 64) for _ in range(4)], matrix(8, 64)

    def layers(x, hint):
        x = tf.nn.relu(tf.matmul(x, weights[0], name="one") + tf.matmul(hint, extra, name="side"), name="first")
        x = tf.add(tf.matmul(x, weights[1]), 50.0, name="second")
        x = tf.nn.relu(tf.matmul(x, weights[2] - weights[2].mean(0)), name="third")
        return tf.matmul(x, weights[3], name="fourth")

    return Subject(tmp_path_factory.mktemp("mlp"), layers, lambda: {"x": normal(4, 64), "hint": normal(4, 8)})


def product_types(subject):
    return [TYPES[operands[0].type] for _, operands, _ in subject.operators("FULLY_CONNECTED")]


def recipe(folder, text, encoding="utf-8"):
    (folder / "recipe.toml").write_bytes(text.encode(encoding))
    return ["--recipe", folder / "recipe.toml"]


HEAD = 'version = 1\nmode = "int8"\n'


def test_the_last_rule_that_matches_counts(mlp, tmp_path):
    rules = '[[rule]]\nop = "FULLY_*"\nlayer = "*d"\nmode = "16x8"\n[[rule]]\nlayer = "th?rd"\nmode = "float"\n'
    mlp.quantize("int8", *recipe(tmp_path, HEAD + rules))
    assert product_types(mlp) == ["INT8", "INT8", "INT16", "FLOAT32", "INT8"]
    assert mlp.types("FULLY_CONNECTED", 1) == {"INT8", "FLOAT32"}
    clean = mlp.file.read_bytes()
    mlp.quantize("int8", *recipe(tmp_path, (HEAD + rules).replace("\n", "\r\n"), "utf-8-sig"))
    assert mlp.file.read_bytes() == clean
    assert mlp.sqnr() > 30


def test_an_input_that_is_not_listed_stays_in_float(mlp, tmp_path):
    report = mlp.quantize("int8", "--io-type", "int8", *recipe(tmp_path, HEAD + 'inputs = ["x"]'))
    assert [edge["dtype"] for edge in report["model"]["signatures"][0]["inputs"]] == ["int8", "float32"]
    assert product_types(mlp) == ["INT8", "FLOAT32", "INT8", "INT8", "INT8"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + '[[rule]]\nlayer = "thrid"\nmode = "float"', "rule 1 of the recipe (layer `thrid`"),
        (HEAD + '[[rule]]\nlayers = "third"\nmode = "float"', "unknown field `layers`"),
        (HEAD + 'inputs = ["y"]', "names the input `y`"),
        ('version = 1\nmode = "int9"', "unknown variant `int9`"),
        ('version = 1\nmode = "16x8"', "the recipe's mode is 16x8"),
        ('version = 2\nmodes = "int8"', "version 2"),
        ('mode = "int8"', "missing field `version`"),
    ],
)
def test_a_faulty_recipe_is_refused(mlp, tmp_path, text, message):
    assert message in mlp.refuse("int8", *recipe(tmp_path, text))


def test_the_search_widens_no_more_than_it_must_and_saves_what_it_found(mlp, tmp_path):
    mlp.quantize("int8", "--min-sqnr", 10)
    assert set(product_types(mlp)) == {"INT8"}
    assert mlp.sqnr() < 25
    mlp.quantize("int8", "--min-sqnr", 29, "--save-recipe", tmp_path / "found.toml")
    found = product_types(mlp)
    assert mlp.sqnr() > 29
    assert found[3] != "INT8"
    assert found.count("INT8") >= 2
    mlp.quantize("int8", "--min-sqnr", 29, "--check-inputs", mlp.data, "--save-recipe", tmp_path / "found.toml")
    searched = mlp.file.read_bytes()
    mlp.quantize("int8", "--recipe", tmp_path / "found.toml")
    assert mlp.file.read_bytes() == searched
    mlp.quantize("int8", "--min-sqnr", 70)
    assert mlp.sqnr() > 70
    assert "no mix of modes reaches 70 dB" in mlp.refuse("int8", "--min-sqnr", 70, "--integer-only")


def test_shards_merge_in_any_order_to_what_all_samples_give(mlp, tmp_path):
    shards = [tmp_path / f"{index}.json" for index in range(3)]
    for shard, part in zip(shards, [slice(0, 2), slice(2, 9), slice(9, None)], strict=True):
        np.savez(tmp_path / "part.npz", **{name: array[part] for name, array in np.load(mlp.data).items()})
        tensmith.succeed("calibrate", mlp.model, "--calibration", tmp_path / "part.npz", "-o", shard)
    assert shards[2].stat().st_size < 1.2 * shards[0].stat().st_size
    mlp.quantize("int8")
    whole = mlp.file.read_bytes()
    for order in itertools.permutations(shards):
        flags = [flag for shard in order for flag in ("--statistics", shard)]
        printed = tensmith.succeed("convert", mlp.model, "-o", mlp.file, "--quantize", "int8", *flags)
        assert mlp.file.read_bytes() == whole
    assert "accuracy was not measured" in printed
    checked = tensmith.succeed(
        "convert", mlp.model, "-o", mlp.file, "--quantize", "16x8", *flags, "--check-inputs", mlp.data
    )
    assert "y0: SQNR" in checked
    assert tensmith.report("calibrate", mlp.model, *flags, "-o", tmp_path / "all.json") == {"samples": 64}


def test_statistics_of_separate_signatures_merge_whole(tmp_path, output):
    root, weights, shards = tf.Module(), matrix(8, 8), []
    root.functions = {
        key: tf.function(lambda x: {"y": x @ weights}, input_signature=[tf.TensorSpec((count, 8), name=key)])
        for key, count in [("one", 1), ("two", 2)]
    }
    tf.saved_model.save(root, str(tmp_path / "model"), signatures=root.functions)
    for key, count in [("one", 1), ("two", 2)]:
        np.savez(tmp_path / "data.npz", **{key: normal(16, count, 8)})
        shards.append(tmp_path / f"{key}.json")
        flags = ["--signature", key, "--calibration", tmp_path / "data.npz", "-o", shards[-1]]
        tensmith.succeed("calibrate", tmp_path / "model", *flags)
    for first, second in itertools.permutations(shards):
        flags = ["--quantize", "int8", "--statistics", first, "--statistics", second]
        assert not tensmith.report("convert", tmp_path / "model", "-o", output, *flags)["quantization"]["wider"]
    flags = ["--quantize", "int8", "--signature", "one", "--statistics", shards[1]]
    assert "of another model" in tensmith.refuse(tmp_path / "model", output, *flags)


def test_statistics_of_other_weights_or_of_a_later_format_are_refused(tmp_path, output):
    subjects = []
    for name in "ab":
        (tmp_path / name).mkdir()
        weights = matrix(8, 8)
        weights[0] = 0
        subjects.append(Subject(tmp_path / name, lambda x, weights=weights: x @ weights, lambda: {"x": normal(1, 8)}))
    statistics = tmp_path / "a" / "statistics.json"
    flags = ["--quantize", "int8", "--statistics", statistics]
    tensmith.succeed("calibrate", subjects[0].model, "--calibration", subjects[0].data, "-o", statistics)
    assert "of another model" in tensmith.refuse(subjects[1].model, output, *flags)
    saved = json.loads(statistics.read_text())
    next(iter(saved["tensors"].values()))["profile"]["rows"] = 0
    statistics.write_text(json.dumps(saved))
    assert "it is damaged" in tensmith.refuse(subjects[0].model, output, *flags)
    statistics.write_text(json.dumps(saved | {"version": 2}))
    assert "version 2" in tensmith.refuse(subjects[0].model, output, *flags)
    statistics.write_text(statistics.read_text()[:100])
    assert "does not hold statistics" in tensmith.refuse(subjects[0].model, output, *flags)


def test_files_of_format_1_still_serve(output):
    """These files were written once, and must never be written again."""
    flags = ["--recipe", STORED / "digits.v1.toml", "--statistics", STORED / "digits.v1.json"]
    report = tensmith.report("convert", DIGITS, "-o", output, *flags)
    assert {mode for mode, _ in report["quantization"]["work"]} == {"int8", "16x8"}
    images = np.load(DIGITS_INPUTS)["image"]
    expected = tf.saved_model.load(str(DIGITS)).signatures["serving_default"](image=images)
    assert sqnr(litert.run(output, [{"image": images}]), [{name: y.numpy() for name, y in expected.items()}]) > 25
