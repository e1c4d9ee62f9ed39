# AutoPST's second training: a few steps on your voices, from an autopst-small run that has heard
# many others. Name that run with --warm-start. It gives the model's settings.

model:
  name: autopst

loader:
  max_len_pad: 125

train:
  steps: 300
  batch_size: 12
  learning_rate: 0.001
  reference_batch_size: 12
  weight_decay: 0.01
  validate_every: 500
