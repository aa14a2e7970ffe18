"""Every case of tests/suites either agrees with TensorFlow, or is listed in refused.txt and is refused cleanly."""

import pytest

from harness import cases, litert, tensmith
from harness.compare import assert_agree
from harness.keras_files import assert_keras_file_agrees

FOLDERS = cases.discover()
LINES = (cases.SUITES / "refused.txt").read_text().splitlines()
REFUSED = dict(line.split() for line in LINES if not line.startswith("#"))


@pytest.mark.parametrize("name", [name for name in FOLDERS if name not in REFUSED])
def test_agrees_with_tensorflow(name, output, tmp_path):
    case = cases.load(FOLDERS[name])
    tensmith.succeed("convert", case.model, "-o", output)
    declared = (list(case.feeds[0]), [f"output_{i}" for i in range(len(case.expected[0]))])
    assert litert.signatures(output)["serving_default"] == declared
    assert_agree(litert.run(output, case.feeds), case.expected, case.tolerance)
    assert_agree(tensmith.run(output, case.feeds, tmp_path), case.expected, case.tolerance)
    if case.keras_file:
        assert_keras_file_agrees(case.keras_file, output, case.feeds, case.expected, case.tolerance)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name, output):
    """If this fails because the case now converts, take it off the list."""
    assert f"{REFUSED[name]}:" in tensmith.refuse(cases.load(FOLDERS[name]).model, output)
