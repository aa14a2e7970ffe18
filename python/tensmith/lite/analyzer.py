"""`Analyzer`, which lists what a file holds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tensmith.conversion import inspect
from tensmith.lite.interpreter import SIDES, Interpreter

if TYPE_CHECKING:
    from tensmith._options import StrPath


class Analyzer:
    """Lists the subgraphs, operators, tensors and signatures of a .tflite file."""

    @staticmethod
    def analyze(
        model_path: StrPath | None = None, model_content: bytes | None = None, gpu_compatibility: bool = False
    ) -> None:
        """Prints them, with the indices that `Interpreter` takes, and on request what the GPU delegate lacks."""
        model = Interpreter(model_path, model_content)
        size = len(model_content or b"") if model_path is None else os.path.getsize(model_path)
        print(f"=== {model_path or 'TFLite ModelAnalyzer'} ===", *_lines(model, size), sep="\n")
        if gpu_compatibility:
            left = inspect(model_content if model_path is None else model_path, target="gpu")["fit"]["left"]
            warnings = [f"GPU COMPATIBILITY WARNING: {it['op'].upper()} at {it['layer']}: {it['cause']}" for it in left]
            print("", *warnings or ["Your model looks compatible with the GPU delegate."], sep="\n")


def _lines(model: Interpreter, size: int) -> Iterator[str]:
    yield f"\nThe model has {model.num_subgraphs()} subgraph(s). T# is a tensor of the subgraph."
    for at, subgraph in enumerate(model._subgraphs):
        yield f"\nSubgraph#{at} {subgraph['name']}({_tensors(subgraph['inputs'])}) -> [{_tensors(subgraph['outputs'])}]"
        for place, (name, inputs, outputs) in enumerate(subgraph["operators"]):
            yield f"  Op#{place} {name}({_tensors(inputs)}) -> [{_tensors(outputs)}]"
        yield f"\nTensors of Subgraph#{at}"
        for index in range(subgraph["tensors"]):
            entry = model._entry(index, at)
            shape = [-1 if own is None else own for own in entry["sizes"]]
            stored = f" RO {entry['stored_bytes']} bytes" if entry["stored_bytes"] else ""
            yield f"  T#{index}({entry['name']}) shape:{shape}, type:{entry['dtype'].upper()}{stored}"
    for place, key in enumerate(model.get_signature_list()):
        yield f"\nSignature#{place} key: '{key}'\n- Subgraph: Subgraph#{model._subgraph_of(key)}"
        for side in SIDES:
            yield f"- {side.title()}:"
            yield from (f"    '{name}' : T#{index}" for name, index in model._indices(key, side).items())
    yield f"\nModel size: {size} bytes"


def _tensors(indices: Iterable[int]) -> str:
    return ", ".join(f"T#{index}" for index in indices)
