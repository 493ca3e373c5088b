import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    """`attach` initialises its vertices, and draws its points, from PyTorch's generator."""
    torch.manual_seed(0)
