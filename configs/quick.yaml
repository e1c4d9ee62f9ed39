# The base model, fine-tuned on your voices as by hparams.yaml, with fewer features to make.

features:
  perturbed_share: 0.15

train:
  warm_start: base
  validate_every: 700
