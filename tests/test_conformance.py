"""Every case of tests/suites either agrees with TensorFlow, or is listed in refused.txt and is refused cleanly."""

import numpy as np
import pytest

from harness import cases, litert, tensmith
from harness.compare import assert_agree, sqnr
from harness.keras_files import assert_keras_file_agrees

FOLDERS = cases.discover()
LINES = (cases.SUITES / "refused.txt").read_text().splitlines()
REFUSED = dict(line.split() for line in LINES if not line.startswith("#"))
OTHER_MODES = ["16x8", "16x8 --int32-bias --per-tensor", "dynamic", "f16", "int4 --block-size 32"]


def can_calibrate(feeds):
    arrays = [array for feed in feeds for array in feed.values()]
    floats = [array for array in arrays if array.dtype.kind == "f"]
    is_sound = all(array.size for array in arrays) and all(np.isfinite(array).all() for array in floats)
    differ = len(feeds) == 1 or any(not np.array_equal(feeds[0][name], feeds[-1][name]) for name in feeds[0])
    return is_sound and differ and any(np.ptp(array) for array in floats)


@pytest.mark.parametrize("name", [name for name in FOLDERS if name not in REFUSED])
def test_agrees_with_tensorflow(name, output, tmp_path):
    case = cases.load(FOLDERS[name])
    tensmith.succeed("convert", case.model, "-o", output)
    declared = (list(case.feeds[0]), [f"output_{i}" for i in range(len(case.expected[0]))])
    assert litert.signatures(output)["serving_default"] == declared
    with_xnnpack, without = litert.run_both_ways(output, case.feeds)
    assert_agree(with_xnnpack, case.expected, case.tolerance)
    # LiteRT's own arithmetic turns an infinity into the greatest float.
    if not any(array.dtype.kind == "f" and np.isinf(array).any() for step in case.expected for array in step.values()):
        assert_agree(without, case.expected, case.tolerance)
    assert_agree(tensmith.run(output, case.feeds, tmp_path), case.expected, case.tolerance)
    if case.keras_file:
        assert_keras_file_agrees(case.keras_file, output, case.feeds, case.expected, case.tolerance)


@pytest.mark.parametrize("name", [name for name in FOLDERS if name not in REFUSED])
def test_is_as_accurate_quantized_as_is_reported(name, output, tmp_path):
    """Calibrated on its own feeds. Each case takes int8, and one other mode by turns."""
    case = cases.load(FOLDERS[name])
    if not can_calibrate(case.feeds):
        pytest.skip("its feeds are constant, empty or not finite")
    for step, feed in enumerate(case.feeds):
        np.savez(tmp_path / f"{step}.npz", **{name: array[None] for name, array in feed.items()})
    for mode in ("int8", OTHER_MODES[len(name) % len(OTHER_MODES)]):
        flags = ["--quantize", *mode.split(), "--calibration", tmp_path, "--allow-noisy"]
        checked = tensmith.report("convert", case.model, "-o", output, *flags)["verification"]["functions"][0]
        figures = [edge["sqnr_db"] for edge in checked.get("outputs", []) if edge["sqnr_db"] is not None]
        # Kernels differ by a step here and there, which counts where there is little other noise.
        least = min(min(figures, default=0), 40) - 7
        for results in litert.run_both_ways(output, case.feeds):
            assert least < 10 or sqnr(results, case.expected) > least, mode


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name, output):
    """If this fails because the case now converts, take it off the list."""
    assert f"{REFUSED[name]}:" in tensmith.refuse(cases.load(FOLDERS[name]).model, output)
