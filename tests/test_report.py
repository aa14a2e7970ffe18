"""The page that `--report` writes, in headless Chromium."""

import json
import shlex
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness import tensmith
from harness.browser import chromium, drawn_text, opened
from harness.quantized import Subject, matrix, normal
from harness.tensmith import DIGITS, DIGITS_INPUTS

INT8 = ["--quantize", "int8", "--calibration", DIGITS_INPUTS]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def html(tmp_path):
    tf_keras.utils.set_random_seed(3)
    return tmp_path / "report.html"


def chain(folder, names):
    """MLIR text in which each of these layers reads the one before."""
    tensor = "tensor<1x8xf32>"
    ops = [
        f'%v{at + 1} = "tfl.{("tanh", "logistic")[at % 2]}"(%v{at}) : ({tensor}) -> {tensor} loc({json.dumps(name)})'
        for at, name in enumerate(names)
    ]
    lines = [f"func.func @main(%v0: {tensor}) -> {tensor} {{", *ops, f"return %v{len(ops)} : {tensor}", "}"]
    (folder / "chain.mlir").write_text("\n".join(lines))
    return folder / "chain.mlir"


def data(page):
    return json.loads(page.text_content("#data"))


def nodes(page):
    return [node for graph in data(page)["graphs"] for node in graph["nodes"] if not node["is_edge"]]


def snippets(page, title):
    return page.locator(".advice", has_text=title).locator("pre").all_text_contents()


def test_a_float_model_shows_its_figures_and_its_fusions(browser, output, html):
    tensmith.succeed("convert", DIGITS, "-o", output)
    without = output.read_bytes()
    report = tensmith.report("convert", DIGITS, "-o", output, "--report", html)
    assert output.read_bytes() == without
    with opened(browser, html) as page:
        summary = page.inner_text("#summary")
        assert all(text in summary for text in (f"{report['bytes'] / 1000:.3g} kB", "Matches", "probabilities"))
        assert len(nodes(page)) == sum(ops["count"] for ops in report["model"]["ops"])
        assert sum(node["weight_bytes"] for node in nodes(page)) == report["model"]["weight_bytes"]
        assert all(node["ms"] > 0 for node in nodes(page) if node["multiply_adds"])
        assert "A ReLU went into the op before it" in page.inner_text("#changes")
        assert page.is_hidden("#error")
        flags = [*snippets(page, "Make it smaller"), *snippets(page, "Fix the batch size")]
    advised = tensmith.report("convert", DIGITS, "-o", output, *shlex.split(" ".join(flags)))
    assert advised["bytes"] < report["bytes"]
    assert advised["model"]["signatures"][0]["inputs"][0]["shape"][0] == 1


@pytest.mark.parametrize("edges", ["float", "uint8"])
def test_a_quantized_model_shows_the_errors_that_compare_finds(browser, output, html, edges, tmp_path):
    few = tmp_path / "few.npz"
    np.savez(few, **{name: array[:6] for name, array in np.load(DIGITS_INPUTS).items()})
    tensmith.succeed(
        "convert", DIGITS, "-o", output, *INT8, "--io-type", edges, "--check-inputs", few, "--report", html
    )
    layers = tensmith.report("compare", DIGITS, output, "--inputs", few)["signatures"][0]["layers"]
    with opened(browser, html) as page:
        measured = [node for node in nodes(page) if node["error"]]
        assert [node["error"]["own"] for node in measured] == pytest.approx([it["own_sqnr"] for it in layers], abs=0.1)
        for node in measured:
            values, (result,) = node["error"]["histogram"], node["outputs"]
            assert values["range"][1] - values["range"][0] == pytest.approx(255 * result["scales"]["least"])
            assert sum(values["counts"]) % np.prod(result["shape"][1:]) == 0 < sum(values["counts"])
        worst = min(measured, key=lambda node: node["error"]["own"])
        page.click("#error tbody a")
        assert page.text_content("#details .name") == worst["layer"]
        assert page.is_visible("#details .histogram")
        page.select_option("#coloring", "error")
        assert f"{worst['error']['own']:.1f} dB" in dict(drawn_text(page))
        assert "takes" in page.inner_text("#time")


def test_the_graph_pans_zooms_and_picks(browser, output, html):
    tensmith.succeed("convert", DIGITS, "-o", output, "--report", html)
    with opened(browser, html) as page:
        start = dict(drawn_text(page))["softmax"]
        page.hover("#canvas", position={"x": 20, "y": 20})
        box = page.locator("#canvas").bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 70, box["y"] + 20)
        page.mouse.up()
        assert dict(drawn_text(page))["softmax"] == pytest.approx({**start, "x": start["x"] + 50}, abs=1)
        page.click("#zoom-out")
        place = dict(drawn_text(page))["softmax"]
        assert place["y"] < start["y"]
        page.click("#canvas", position=place)
        assert page.text_content("#details h3") == "softmax"
        page.keyboard.press("ArrowDown")
        assert page.text_content("#details .name") == "probabilities"


def test_a_long_chain_is_searched_and_drawn_only_where_it_is_seen(browser, output, html, tmp_path):
    source = chain(tmp_path, [f"layer_{at}/" for at in range(5000)])
    tensmith.succeed("convert", source, "-o", output, "--no-verify", "--report", html)
    with opened(browser, html) as page:
        assert "Not checked" in page.inner_text("#summary")
        page.fill("#search", "LAYER_432 tanh")
        assert page.text_content("#matches").startswith("1 of 6 found")
        page.press("#search", "Enter")
        assert page.text_content("#details .name") == "layer_4320/"
        texts = [text for text, _ in drawn_text(page)]
        assert "layer_4320/" in texts and len(texts) < 60
        assert page.locator("*").count() < 1000


def test_names_stay_text(browser, html, tmp_path):
    names = [
        "</script><img src=x onerror=alert(1)>",
        "<!--<script>",
        "/*DATA*/ /*SCRIPTS*/",
        '"><b id=x>&amp;',
        "__proto__",
    ]
    samples, output = tmp_path / "samples.npy", tmp_path / "<img src=x>.tflite"
    np.save(samples, normal(16, 8))
    flags = ["--quantize", "int8", "--calibration", samples, "--report", html]
    tensmith.succeed("convert", chain(tmp_path, names), "-o", output, *flags)
    with opened(browser, html) as page:
        assert page.text_content("h1") == output.name
        assert set(page.locator("#error tbody a").all_text_contents()) == set(names)
        for name in names:
            page.fill("#search", name)
            assert page.text_content("#details .name") == name
        assert [page.locator(selector).count() for selector in ("img", "#x", "script")] == [0, 0, 2]


def test_a_refused_model_has_a_page_whose_advice_mends_it(browser, html, tmp_path):
    first, second = matrix(32, 32), matrix(32, 32)

    def cancelling(x):
        return tf.matmul(tf.add(x @ first, 300.0, name="lift"), second - second.mean(0), name="drop")

    subject, recipe = Subject(tmp_path, cancelling, lambda: {"x": normal(8, 32)}), tmp_path / "recipe.toml"
    flags = subject.flags("int8", "--integer-only", "--report", html)
    assert str(html) in tensmith.execute(["convert", subject.model, "-o", subject.file, *flags], 1).stderr
    assert not subject.file.exists()
    with opened(browser, html) as page:
        assert "The model was not written" in page.inner_text(".refusal")
        assert "drop" in page.text_content("#error tbody a")
        assert "--min-sqnr" in snippets(page, "Search for a mix")[0]
        recipe.write_text(snippets(page, "Widen the noisiest")[0])
    flags = ["--recipe", recipe, "--calibration", subject.data, "--integer-only"]
    tensmith.succeed("convert", subject.model, "-o", subject.file, *flags)
    assert subject.sqnr() > 10


def test_loops_decompositions_and_wide_ops_are_explained(browser, html, tmp_path):
    weights = matrix(8, 8)

    def model(x):
        _, looped = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y @ weights)), (0, x))
        shared = x @ weights
        return tf.math.softsign(looped) + tf.math.log(tf.math.cosh(x)), tf.nn.relu(shared) + shared

    Subject(tmp_path, model, lambda: {"x": normal(2, 8)}).quantize("int8", "--report", html)
    with opened(browser, html) as page:
        changes = page.inner_text("#changes")
        assert "Computes in floats, because a root, logarithm or division" in changes
        assert "cosh became" in changes and "because the target runtime has no such op" in changes
        assert "A ReLU stays an op of its own, because the product is read elsewhere" in changes
        page.fill("#search", "while")
        page.click("#details button:has-text('body')")
        assert "tanh" in dict(drawn_text(page))


def test_a_pad_that_stays_is_told_once_under_its_reader_s_last_name(browser, html, tmp_path):
    filters, bias = matrix(3, 3, 2, 4), normal(4)

    def model(x):
        padded = tf.pad(x, [[0, 0], [2, 0], [2, 0], [0, 0]])
        return tf.nn.relu(tf.nn.conv2d(padded, filters, 1, "VALID") * bias + bias, name="last")

    subject = Subject(tmp_path, model, lambda: {"x": normal(1, 6, 6, 2)}, samples=1)
    tensmith.succeed("convert", subject.model, "-o", subject.file, "--report", html)
    with opened(browser, html) as page:
        assert page.locator("details", has_text="Padding stays").locator(".layer").all_text_contents() == ["last"]


def test_the_page_takes_the_place_of_no_model(output, tmp_path):
    source = shutil.copytree(DIGITS, tmp_path / "digits")
    assert "part of the source" in tensmith.refuse(source, output, "--report", source / "saved_model.pb")
    assert "is named for two outputs" in tensmith.refuse(source, output, "--report", source / ".." / output.name)
    assert "cannot write" in tensmith.refuse(source, output, "--report", tmp_path / "missing" / "report.html")
    assert "it is a folder" in tensmith.refuse(source, output, "--report", tmp_path)
    tensmith.succeed("convert", source, "-o", output)
    assert "part of the source" in tensmith.refuse(output, tmp_path / "again.tflite", "--report", output)
