# The recipe of the shipped labeller. See docs/labeller.md.
out: runs/labeller
report_clips: 0
data:
  validation_share: 0.02
features:
  teacher: cepstrum
loader:
  max_len_pad: 2
  index_by: utterance
  samplier: 1
model:
  name: labeller
train:
  steps: 2200
  batch_size: 24
  learning_rate: 0.008
  weight_decay: 0.25
  validate_every: 1000
checkpoints:
  every: 1000
