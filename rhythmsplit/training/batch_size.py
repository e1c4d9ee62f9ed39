"""`batch_size: auto`: measure what one item needs, and see how many fit."""

import torch

from rhythmsplit.data.collator import Batch
from rhythmsplit.models.base import Model
from rhythmsplit.utils.devices import get_available_memory, get_batch_size, to_device

# A CPU runs out of patience long before it runs out of memory.
MAX_ON_CPU, MAX_ON_GPU = 32, 256
COPIES_OF_PARAMETERS = 4  # weights, gradients and Adam's two moments
WORKING_ROOM = 2  # The backward pass needs about as much again as the forward pass keeps.


def fit_batch_size(model: Model, longest: Batch) -> int:
    """`longest` is a batch of one item of the greatest length."""
    kept: dict[int, int] = {}
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights:
            kept[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()  # The tensor itself would hold the graph that holds it.

    item_bytes = 0
    for stage in (name for name, share in model.stages().items() if share):
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            model(to_device(longest, model.device), stage)
        item_bytes = max(item_bytes, WORKING_ROOM * sum(kept.values()))
        kept.clear()
    fixed_bytes = COPIES_OF_PARAMETERS * sum(parameter.nbytes for parameter in model.parameters())
    most = MAX_ON_CPU if model.device.type == "cpu" else MAX_ON_GPU
    return get_batch_size(get_available_memory(model.device), item_bytes, fixed_bytes, most)
