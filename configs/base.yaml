# The recipe of the shipped base model. See rhythmsplit/pretrained/base/README.md.
out: runs/base
report_clips: 0
data:
  validation_share: 0.01
features:
  ssl_model: openai/whisper-base
  ssl_layer: 5
  perturbed_share: 1.0
loader:
  max_len_pad: 64
  index_by: balanced
  memory_budget_gb: 8.0
model:
  name: base
  keeps_voices: false
  spectral_share: 0.09
  adversarial_share: 0.46
train:
  steps: 15300
  batch_size: 32
  validate_every: 1000
checkpoints:
  every: 250
