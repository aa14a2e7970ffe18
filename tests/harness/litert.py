"""Reads and runs .tflite files with the real LiteRT."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

# Children fork from a clean server, since a fork of a process with TensorFlow's threads can deadlock.
CHILDREN = multiprocessing.get_context("forkserver")
CHILDREN.set_forkserver_preload(["ai_edge_litert.interpreter", "concurrent.futures.process", "pytest"])


def isolated(work, *args):
    """Calls `work` in a child process, since a wrong file can abort the interpreter."""
    with ProcessPoolExecutor(1, CHILDREN) as child:
        return child.submit(work, *args).result()


def run(model, feeds, signature="serving_default"):
    """The results of one call for each feed, all on one interpreter."""
    return run_calls(model, [(signature, feed) for feed in feeds])


def run_both_ways(model, feeds):
    """The results of `run` with XNNPACK, and with LiteRT's own kernels alone."""
    return isolated(_run_both_ways, str(model), [("serving_default", feed) for feed in feeds])


def _run_both_ways(model, calls):
    return [_run_calls(model, calls), _run_calls(model, calls, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)]


def run_calls(model, calls):
    """Like `run`, for pairs of a signature and a feed."""
    return isolated(_run_calls, str(model), calls)


def run_each(runs):
    """The results of one call for each pair of a model and a feed."""
    return isolated(_run_each, [(str(model), feed) for model, feed in runs])


def _run_each(runs):
    return [_run_calls(model, [("serving_default", feed)])[0] for model, feed in runs]


def _run_calls(model, calls, resolver=OpResolverType.AUTO):
    interpreter = Interpreter(model_path=model, num_threads=1, experimental_op_resolver_type=resolver)
    runners = {key: interpreter.get_signature_runner(key) for key in dict(calls)}
    return [{name: np.array(value) for name, value in runners[key](**feed).items()} for key, feed in calls]


def signatures(model):
    """For each signature, its input and output names in the order in which a caller by position meets them."""
    # Slow to import, and the children do not need it.
    from ai_edge_litert import schema_py_generated as schema

    def names(entries, tensors):
        # One tensor can stand at several positions, under several names.
        left = sorted(entries, key=lambda entry: (len(entry.name), entry.name))
        return [left.pop([entry.tensorIndex for entry in left].index(tensor)).name.decode() for tensor in tensors]

    def edges(signature):
        graph = root.subgraphs[signature.subgraphIndex]
        return names(signature.inputs, graph.inputs), names(signature.outputs, graph.outputs)

    root = schema.ModelT.InitFromPackedBuf(model.read_bytes())
    return {signature.signatureKey.decode(): edges(signature) for signature in root.signatureDefs}
