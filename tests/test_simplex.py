import pytest
import torch
from scipy import stats
from torch.nn import functional
from torch.testing import assert_close

from simplextune.simplex import (
    Draws,
    Fixed,
    Reordered,
    mix,
    narrow_to_vertices,
    sample_points,
    squared_cosine,
)


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("n", [2, 3, 6])
def test_draws_have_the_moments_and_the_marginals_of_dirichlet_one(n):
    points, reference = sample_points((100_000,), n, seeded()).double(), stats.dirichlet([1] * n)
    assert points.min() > 0
    assert (points.sum(dim=1) - 1).abs().max() < 1e-6
    assert points.mean(dim=0).numpy() == pytest.approx(reference.mean(), abs=3e-3)
    assert points.T.cov().numpy() == pytest.approx(reference.cov(), abs=1e-3)
    assert stats.kstest(points[:, 0], stats.beta(1, n - 1).cdf).pvalue > 0.001


def test_draws_on_a_face_are_uniform_on_that_face():
    vertex_mask = torch.tensor([[1.0, 0, 1, 1]]).expand(20_000, -1)
    points = Draws(4, seeded(), vertex_mask=vertex_mask).weights(len(vertex_mask))
    assert not points[:, 1].any()
    assert stats.kstest(points[:, 0], stats.beta(1, 2).cdf).pvalue > 0.001


def test_one_vertex_has_all_the_weight():
    assert sample_points((5,), 1, seeded()).tolist() == [[1.0]] * 5


def test_mixing_is_the_weighted_sum_of_the_vertices():
    vertices, points = torch.randn(3, 4, 5, generator=seeded()), sample_points((2,), 3, seeded())
    expected = [sum(a * vertex for a, vertex in zip(row, vertices, strict=True)) for row in points]
    assert_close(mix(points, vertices), torch.stack(expected))


def test_the_cosine_is_between_whole_vertices():
    tensors = torch.randn(3, 11, generator=seeded())
    parts = [tensors[:, :8].view(3, 2, 4), tensors[:, 8:]]
    expected = functional.cosine_similarity(tensors[0], tensors[2], dim=0) ** 2
    assert_close(squared_cosine(parts, 0, 2), expected)
    assert squared_cosine([torch.zeros(2, 3)], 0, 1) == 0


def test_a_text_keeps_its_examples_point_when_texts_are_reordered():
    point = Reordered(Fixed(torch.eye(2)), 2, torch.tensor([1, 0, 1, 0]))
    assert point.weights(4).argmax(dim=1).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_share_of_the_masks_is_narrowed_to_one_of_their_own_vertices(share):
    vertex_mask = torch.tensor([[1.0, 0, 1, 1]]).expand(20_000, -1)
    narrowed = narrow_to_vertices(vertex_mask, share, seeded())
    assert not narrowed[:, 1].any()
    assert set(narrowed.sum(dim=1).tolist()) <= {1, 3}
    at_vertex = (narrowed * (narrowed.sum(dim=1, keepdim=True) == 1)).mean(dim=0)
    assert at_vertex.tolist() == pytest.approx([share / 3, 0, share / 3, share / 3], abs=0.01)
