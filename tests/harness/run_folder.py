"""Runs each model of a folder in a real runtime, and lists those whose results are not as saved.

The arguments are the folder, how far off floats may be as a share of the greatest, and the runtime: `litert`, with
XNNPACK and without; `xnnpack`, which must take every op; or `micro`, in the arena that is saved beside each model.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime as micro


def tensors(model, role):
    for line in model.with_suffix(".txt").read_text().splitlines():
        own_role, dtype, shape, content = line.split(";")
        if own_role == role:
            flat = (
                np.array(content.split(" ")[:-1], "S")
                if dtype == "string"
                else np.frombuffer(bytes.fromhex(content), dtype)
            )
            yield flat.reshape(json.loads(shape))


def check_litert(model, resolver):
    interpreter = Interpreter(model_path=str(model), experimental_op_resolver_type=resolver)
    inputs = list(zip(interpreter.get_input_details(), tensors(model, "input"), strict=True))
    for detail, array in inputs:
        interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    for detail, array in inputs:
        if array.size:
            interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    for detail, want in zip(interpreter.get_output_details(), tensors(model, "result"), strict=True):
        assert tuple(detail["shape"]) == want.shape, f"the shape is {detail['shape']}, not {want.shape}"
        if want.size:
            compare(interpreter.get_tensor(detail["index"]), want)
    return interpreter


def left_by_xnnpack(interpreter):
    """The ops that lie between a delegate's parts, before them or after them. It leaves reshapes there, being free."""
    ops = interpreter._get_ops_details()
    parts = [op for op in ops if op["op_name"] == "DELEGATE"]
    given = {index for part in parts for index in part["outputs"]}
    needed = {index for part in parts for index in part["inputs"]}
    needed |= {detail["index"] for detail in interpreter.get_output_details()}
    return [op["op_name"] for op in ops if (needed - given) & set(op["outputs"]) and op["op_name"] != "RESHAPE"]


def check_kernels(model):
    check_litert(model, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def check_xnnpack(model):
    left = left_by_xnnpack(check_litert(model, OpResolverType.AUTO))
    assert not left, f"XNNPACK leaves {left}"


def check_micro(model):
    interpreter = micro.Interpreter.from_file(str(model), arena_size=int(model.with_suffix(".arena").read_text()))
    for at, array in enumerate(tensors(model, "input")):
        interpreter.set_input(array, at)
    interpreter.invoke()
    for at, want in enumerate(tensors(model, "result")):
        compare(interpreter.get_output(at).reshape(want.shape), want)


CHECKS = {
    "litert": [lambda model: check_litert(model, OpResolverType.AUTO), check_kernels],
    "xnnpack": [check_xnnpack],
    "micro": [check_micro],
}


def compare(have, want):
    if want.dtype.kind in "fc":
        # Runtimes differ in what they make of a NaN.
        known, tolerance = ~np.isnan(want), 4e-3 if want.dtype == np.float16 else 1e-4
        slack = float(sys.argv[2]) * np.abs(want[np.isfinite(want)]).max(initial=0)
        assert np.allclose(have[known], want[known], tolerance, tolerance + slack), "the values differ"
    else:
        assert np.array_equal(have.astype("S") if want.dtype.kind == "S" else have, want), "the values differ"


def check_from(models, done, failures):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for model in models[done.value :]:
        try:
            for check in CHECKS[sys.argv[3]]:
                check(model)
        except (AssertionError, RuntimeError, ValueError) as error:
            failures.value += 1
            print(f"{model.stem}: {' '.join(str(error).split())}", flush=True)
        done.value += 1


def main():
    models, children = sorted(Path(sys.argv[1]).glob("*.tflite")), multiprocessing.get_context("fork")
    done, failures = children.Value("i", 0), children.Value("i", 0)
    # A wrong model can abort the interpreter, and then a new child goes on from the next.
    while done.value < len(models):
        child = children.Process(target=check_from, args=(models, done, failures))
        child.start()
        child.join()
        if done.value < len(models):
            print(f"{models[done.value].stem}: the runtime crashed", flush=True)
            failures.value += 1
            done.value += 1
    print(f"{failures.value} of {len(models)} models fail")
    return failures.value > 0


if __name__ == "__main__":
    sys.exit(main())
