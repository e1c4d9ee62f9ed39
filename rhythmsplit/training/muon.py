"""Muon (Jordan and others, 2024): a matrix's momentum, made orthogonal, is its update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
# Five rounds of this odd polynomial bring every singular value near 1.
COEFFICIENTS, ROUNDS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # An update is scaled to the size of Adam's, so that one learning rate serves both.


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon:
    """Unlike torch's, it needs no bfloat16, and skips a step without waiting for the device."""

    def __init__(self, matrices: Sequence[nn.Parameter], dtype: torch.dtype) -> None:
        self.matrices, self.momenta = matrices, [torch.zeros_like(one) for one in matrices]
        self.dtype = dtype if dtype == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, learning_rate: float, weight_decay: float, skipped: Tensor) -> None:
        """Takes the gradients away, so that no other optimiser applies them."""
        for matrix, momentum in zip(self.matrices, self.momenta, strict=True):
            assert matrix.grad is not None
            gradient, matrix.grad = torch.where(skipped > 0, momentum, matrix.grad), None
            momentum.lerp_(gradient, 1 - MOMENTUM)
            update = orthogonalised(gradient.lerp(momentum, MOMENTUM).to(self.dtype))
            update = ADAM_RMS * max(matrix.shape) ** 0.5 * update + weight_decay * matrix
            matrix.sub_(learning_rate * (1 - skipped) * update)
