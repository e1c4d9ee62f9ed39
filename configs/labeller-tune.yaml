# The shipped labeller, fine-tuned on your own labels. See docs/labeller.md.
out: runs/labeller
report_clips: 0
features:
  teacher: cepstrum
loader:
  max_len_pad: 2
  index_by: utterance
  samplier: 1
model:
  name: labeller
train:
  warm_start: labeller
  steps: 300
  batch_size: 24
  learning_rate: 0.0005
