"""How much a text resembles those that a model was trained on."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def landmarks_of(embeddings: Tensor, strata: np.ndarray) -> Tensor:
    """The mean direction of each stratum's embeddings, (strata, width)."""
    directions = functional.normalize(embeddings, dim=-1).mean(dim=1)
    _, codes = np.unique(strata, return_inverse=True)
    sums = torch.zeros(codes.max() + 1, directions.shape[1]).index_add(
        0, torch.tensor(codes), directions
    )
    return functional.normalize(sums, dim=-1)


def distance(embeddings: Tensor, landmarks: Tensor) -> np.ndarray:
    """One minus the cosine to the nearest landmark, (rows,)."""
    directions = functional.normalize(functional.normalize(embeddings, dim=-1).mean(dim=1), dim=-1)
    return (1 - (directions @ landmarks.T).amax(dim=1)).clamp_min(0).double().numpy()


def usual_distances(embeddings: Tensor, strata: np.ndarray) -> tuple[float, float]:
    """The median and the 95th percentile of the rows' distances, each row left out in its turn."""
    directions = functional.normalize(functional.normalize(embeddings, dim=-1).mean(dim=1), dim=-1)
    codes = torch.tensor(np.unique(strata, return_inverse=True)[1])
    sums = torch.zeros(int(codes.max()) + 1, directions.shape[1]).index_add(0, codes, directions)
    cosines = directions @ functional.normalize(sums, dim=-1).T
    own = functional.cosine_similarity(directions, sums[codes] - directions)
    distances = 1 - cosines.scatter(1, codes[:, None], own[:, None]).amax(dim=1)
    median, far = np.quantile(distances.clamp_min(1e-6).numpy(), [0.5, 0.95])
    return float(median), float(far)
