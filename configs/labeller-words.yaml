# The recipe of the shipped labeller's word layers. See docs/labeller.md.
out: runs/labeller-words
report_clips: 0
data:
  validation_share: 0.01
features:
  teacher: cepstrum
loader:
  max_len_pad: 2
  index_by: utterance
  samplier: 1
model:
  name: labeller
  learns: words
train:
  warm_start: labeller
  steps: 4000
  batch_size: 24
  learning_rate: 0.01
  weight_decay: 0.1
  validate_every: 1000
checkpoints:
  every: 1000
