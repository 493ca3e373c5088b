"""The simulated accelerator refuses what MPS refuses, and computes what the CPU computes."""

import copy

import pytest
import torch
from accelerator import simulated_mps
from torch.nn.functional import scaled_dot_product_attention


@pytest.fixture(autouse=True)
def simulation():
    with simulated_mps():
        yield


def ones(*shape, **options):
    return torch.ones(*shape, device="mps", **options)


REFUSED = {
    "two devices": (RuntimeError, lambda: ones(2) + torch.ones(2)),
    "two devices in a list": (RuntimeError, lambda: torch.cat([ones(2), torch.ones(2)])),
    "a layer left behind": (RuntimeError, lambda: torch.nn.Linear(2, 2)(ones(2))),
    "a sum kept on the CPU": (RuntimeError, lambda: torch.zeros(()).add_(ones(2).sum())),
    "indices on the device": (RuntimeError, lambda: torch.ones(2)[ones(1).long()]),
    "a CPU generator": (RuntimeError, lambda: ones(2).normal_(generator=torch.Generator())),
    "an MPS generator": (RuntimeError, lambda: torch.rand(2, generator=torch.Generator("mps"))),
    "float64": (TypeError, lambda: ones(2).double()),
    "float64 moved": (TypeError, lambda: torch.ones(2).double().to("mps")),
    "float64 made": (TypeError, lambda: ones(2, dtype=torch.float64)),
    "numpy": (TypeError, lambda: ones(2).numpy()),
    "a missing operator": (NotImplementedError, lambda: ones(2).to_mkldnn()),
    "attention with dropout": (
        NotImplementedError,
        lambda: scaled_dot_product_attention(*ones(3, 1, 1, 2, 4), dropout_p=0.1),
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_mps_refuses_is_refused(case):
    error, operation = REFUSED[case]
    with pytest.raises(error, match=r"MPS|mps|generator is on"):
        operation()


def test_results_views_and_copies_stay_on_the_device():
    x = ones(2, 2)
    results = [x[0], x[torch.tensor([1])], x * torch.tensor(2.0), x.new_tensor([1.0])]
    results += [copy.deepcopy(x), torch.zeros_like(x), torch.ones(2).to(x), x.half()]
    assert {each.device.type for each in results} == {"mps"}
    back = [x.cpu(), x.to("cpu"), torch.zeros_like(x, device="cpu"), torch.ones(2, 2).copy_(x)]
    assert {each.device.type for each in back} == {"cpu"}
    assert x.is_mps and x.cpu().double().numpy().sum() == 4


def test_training_gives_the_numbers_that_the_cpu_gives():
    def train(layer, device):
        layer.to(device)
        optimizer = torch.optim.AdamW(layer.parameters(), lr=0.1)
        for _ in range(2):
            states = layer(torch.eye(4, device=device))[None, None]
            scaled_dot_product_attention(states, states, states).square().sum().backward()
            torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
            optimizer.step()
        assert layer.weight.device.type == layer.weight.grad.device.type == device
        return layer.cpu().weight

    layer = torch.nn.Linear(4, 4)
    torch.testing.assert_close(train(copy.deepcopy(layer), "mps"), train(layer, "cpu"))
