"""Compares results with TensorFlow's."""

import numpy as np


def assert_agree(found, expected, tolerance=1e-4, least_peak=1e-12):
    """Each step's outputs agree in name, type and shape, and in value within a share of their largest magnitude.

    Integers, strings, NaN and infinities must be exact.
    """
    for step, (results, wanted) in enumerate(zip(found, expected, strict=True)):
        assert results.keys() == wanted.keys()
        for name, want in wanted.items():
            have, want, place = np.asarray(results[name]), np.asarray(want), f"{name} at step {step}"
            if want.dtype.kind == "S":
                have = have.astype("S")
            else:
                assert have.dtype == want.dtype, place
            assert have.shape == want.shape, place
            if want.dtype.kind in "fc":
                peak = max(float(np.abs(want[np.isfinite(want)]).max(initial=0)), least_peak)
                np.testing.assert_allclose(have, want, rtol=0, atol=tolerance * peak, err_msg=place)
            else:
                np.testing.assert_array_equal(have, want, err_msg=place)


def sqnr(found, expected):
    """The signal-to-noise ratio in dB of the worst float output, over all steps."""
    worst = np.inf
    for name in (name for name, array in expected[0].items() if np.asarray(array).dtype.kind == "f"):
        assert [step[name].shape for step in found] == [np.shape(step[name]) for step in expected]
        have, want = (np.concatenate([np.ravel(step[name]) for step in steps]) for steps in (found, expected))
        have, want = (np.float64(array[np.isfinite(want)]) for array in (have, want))
        if noise := np.square(have - want).sum():
            worst = min(worst, 10 * np.log10(np.square(want).sum() / noise + 1e-20) if np.isfinite(noise) else -np.inf)
    return worst
