# The shipped base model, fine-tuned on your voices. Keys left out have the values in hparams.yaml,
# and the model's own are in configs/base.yaml.

features:
  perturbed_share: 0.15

model:
  name: base
  new_voice_rate: 0.1
  spectral_share: 0.0
  adversarial_share: 0.65

train:
  warm_start: base
  steps: 600
  batch_size: 24
  learning_rate: 0.002
  validate_every: 600
