# The shipped base model, fine-tuned on your voices. Keys left out have the values in hparams.yaml,
# and the model's own are explained in configs/base.yaml.

features:
  perturbed_share: 0.15

conversion:
  reference_steps: 25

model:
  name: base
  perturbed_rate: 0.8
  reference_frames: 80
  new_voice_rate: 0
  widening: 1.25
  spectral_share: 0
  adversarial_share: 0.55

train:
  warm_start: base
  steps: 700
  learning_rate: 0.004
  validate_every: 700
