"""A training loop of your own, on our features and batches: python own_loop.py CORPUS RUN"""

import sys
from itertools import islice

import torch

from rhythmsplit.config_file import load_config
from rhythmsplit.data.loader import get_loader
from rhythmsplit.training.pipeline import open_run

if __name__ == "__main__":
    corpus, run = sys.argv[1:]
    config = load_config(
        None, [f"data.corpora={corpus}", f"out={run}", "features.teacher=cepstrum"]
    )
    with open_run(config) as pipeline:
        pipeline.prepare()  # makes the features and the manifest, once

    model = torch.nn.Sequential(torch.nn.LazyLinear(128), torch.nn.GELU(), torch.nn.Linear(128, 80))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for step, batch in enumerate(islice(get_loader(config), 101)):
        is_real = torch.arange(batch.sp_real.shape[1]) < batch.len_real[:, None]
        loss = (model(batch.cd_real) - batch.sp_real).abs()[is_real].mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
