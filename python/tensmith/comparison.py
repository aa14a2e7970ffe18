"""How far one model is from another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensmith._command import check_keywords, execute
from tensmith._scratch import Scratch
from tensmith._sources import Export, using

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tensmith._options import CompareOptions, Samples


class Comparison:
    """It prints as the command's table."""

    def __init__(self, summary: str, signatures: list[dict[str, Any]]) -> None:
        self._summary = summary
        self.signatures = {own["key"]: own for own in signatures}
        """For each signature, its `outputs` and `layers` as `tensmith compare --json` tells them."""

    @property
    def sqnr(self) -> dict[str, dict[str, float]]:
        """For each signature, the SQNR in dB of each output."""
        return {key: {it["name"]: it["sqnr"] for it in own["outputs"]} for key, own in self.signatures.items()}

    def __repr__(self) -> str:
        return self._summary


def compare(
    reference: Any,
    other: Any,
    inputs: Samples | None = None,
    *,
    example: Any = None,
    progress: bool | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Measures `other` against `reference`, at each output and layer by layer.

    It takes sources and samples as `convert` does. Without `inputs`, one is drawn. `example` is for the reference.
    """
    from tensmith._samples import take

    given = {**options, "inputs": inputs}
    check_keywords("compare", given)
    in_memory = take(given, "inputs")
    with Scratch() as scratch:

        def work(first: Export, second: Export) -> tuple[str, Any]:
            return execute("compare", [first.path, second.path], {**first.options, **given}, progress, None, in_memory)

        summary, details = using(
            reference, example, scratch, lambda first: using(other, None, scratch, lambda second: work(first, second))
        )
    return Comparison(summary, details["signatures"])
