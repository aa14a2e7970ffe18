"""Runs files in the real TFLite Micro, and asks the real XNNPACK what it takes."""

from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime as micro

from harness import litert, run_folder


def run_micro(model, feeds, arena_bytes):
    """The first output of one call for each feed."""
    return [{"y0": first} for [first] in all_of_micro(model, feeds, arena_bytes, 1)]


def all_of_micro(model, feeds, arena_bytes, count):
    """So many outputs of one call for each feed."""
    return litert.isolated(_run_micro, str(model), feeds, arena_bytes, count)


def _run_micro(model, feeds, arena_bytes, count):
    interpreter, results = micro.Interpreter.from_file(model, arena_size=arena_bytes), []
    for feed in feeds:
        for at, array in enumerate(feed.values()):
            interpreter.set_input(array, at)
        interpreter.invoke()
        results.append([interpreter.get_output(at).copy() for at in range(count)])
    return results


def left_by_xnnpack(model):
    interpreter = Interpreter(model_path=str(model))
    interpreter.allocate_tensors()
    return run_folder.left_by_xnnpack(interpreter)
