import gc
from functools import cache

import pytest
import tiny
import torch
from hypothesis import settings

from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tiny models gain nothing from threads, and the workers share the cores


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that torch and transformers have imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """From a family's name to the folder of a tiny checkpoint, which no test may change."""
    return cache(lambda family: tiny.save(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def backbone_of(folder_of):
    """From a family's name to its tiny backbone, loaded on the CPU."""
    return cache(
        lambda family, purpose="encode", dtype=None: load_backbone(
            locate(folder_of(family)), "cpu", dtype, purpose
        )
    )
