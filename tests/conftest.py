import gc
import os
from functools import cache

import pytest
import tiny
import torch
from hypothesis import settings

from simplextune import TextClassifier
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=5)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves
os.environ["SIMPLEXTUNE_CACHE"] = "off"  # A test of the cache gives it a folder of its own.
torch.set_num_threads(1)  # tiny models gain nothing from threads, and the workers share the cores


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="the first case of each fast test")


def pytest_configure(config):
    gc.disable()  # until the tests are collected: importing makes many objects and little garbage
    settings.load_profile("quick" if config.getoption("quick") else "seeded")
    # All but the GPU's tests compare exact results of the CPU.
    if not config.getoption("markexpr").startswith("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    first_cases = {}
    for item in items:
        if not (item.get_closest_marker("slow") or item.get_closest_marker("pretrained")):
            first_cases.setdefault(item.nodeid.partition("[")[0], item)
    kept = set(first_cases.values())
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = first_cases.values()


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that torch and transformers have imported
    gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device, and `pytest -m gpu`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except OSError as error:
        if getattr(error, "winerror", None) == 1314:  # ERROR_PRIVILEGE_NOT_HELD
            pytest.skip("Windows allows symbolic links only in developer mode")
        raise


@pytest.fixture
def tf32():
    """Allow float32 products in TF32, as many programs for GPUs do."""
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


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


@pytest.fixture(scope="session")
def quick(backbone_of):
    """Builds an estimator that trains for one epoch on a tiny backbone."""

    def build(family="bert", estimator=TextClassifier, **options):
        return estimator(backbone_of(family), **{"max_epochs": 1, "n_vertices": 3} | options)

    return build
