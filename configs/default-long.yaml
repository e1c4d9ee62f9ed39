# The default model, trained at length: for a GPU, and hours of speech.
# Each stage stops by itself once its validation loss no longer falls, and keeps its best weights.
# Keys left out have the values in hparams.yaml.

features:
  perturbed_share: 1.0

loader:
  max_len_pad: 128
  num_workers: 4

model:
  name: default
  width: 256
  blocks: 6
  code_dropout: 0.2         # which puts off overfitting
  synthesiser_width: 256
  synthesiser_blocks: 4
  synthesis_frames: 128
  spectral_share: 0.1
  adversarial_share: 0.75

conversion:
  reference_steps: 50

train:
  warm_start: none
  steps: 100000
  batch_size: 64
  learning_rate: 0.002
  validate_every: 500
  validation_clips: 200

checkpoints:
  every: 2000

early_stopping:
  enabled: true
