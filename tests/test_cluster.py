"""Calibration on a real Dask cluster, with worker processes on this machine."""

import os
from functools import partial

import dask
import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster

import tensmith
from harness.tensmith import DIGITS, DIGITS_INPUTS

IMAGES = np.load(DIGITS_INPUTS)["image"]
IMAGES = np.concatenate([IMAGES * np.float32(gain) for gain in np.linspace(0.5, 1.5, 12)])


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **settings) as cluster, Client(cluster) as client:
        yield client


def test_shards_of_any_kind_merge_to_what_one_process_finds(client, tmp_path):
    np.save(tmp_path / "shard.npy", IMAGES[:50])
    mixed = [tmp_path / "shard.npy", dask.delayed(np.copy)(IMAGES[50:70]), client.scatter(IMAGES[70:90]), IMAGES[90:]]
    whole = tensmith.calibrate(DIGITS, IMAGES)
    assert whole.samples == 120
    for samples in IMAGES, {"image": IMAGES}, iter(IMAGES), dask.array.from_array(IMAGES, (40, 7, 20, 1)), mixed:
        assert tensmith.calibrate(DIGITS, samples, client=client) == whole
    here = tensmith.convert(DIGITS, quantize="int8", calibration=IMAGES)
    there = tensmith.convert(DIGITS, quantize="int8", calibration=IMAGES, client=client, check_inputs=IMAGES[:4])
    assert bytes(there) == bytes(here)
    assert there.sqnr["serving_default"]["probabilities"] > 20


def test_a_fault_in_a_shard_is_raised_here(client):
    with pytest.raises(tensmith.UsageError, match="NaN"):
        tensmith.calibrate(DIGITS, [IMAGES, IMAGES * np.nan], client=client)


def test_a_worker_may_die_part_way(client, tmp_path):
    def fatal_once(images, mark):
        yield from images[:5]
        if not mark.exists():
            mark.touch()
            os._exit(1)
        yield from images[5:]

    shards = [IMAGES[:30], IMAGES[30:60], partial(fatal_once, IMAGES[60:90], tmp_path / "died"), IMAGES[90:]]
    assert tensmith.calibrate(DIGITS, shards, client=client) == tensmith.calibrate(DIGITS, IMAGES)
    assert (tmp_path / "died").exists()
