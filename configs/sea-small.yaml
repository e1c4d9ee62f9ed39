# SEA for a CPU, at the size that features.teacher=sea trains by itself.
# Keys left out have the values in hparams.yaml.

model:
  name: sea
  encoder_width: 128        # channels of the wide blocks
  encoder_depth: 2          # wide blocks
  code_size: 16             # channels of a code
  decoder_width: 128        # of the LSTM
  decoder_layers: 1

train:
  steps: 1000
  batch_size: 16
  learning_rate: 0.002
  reference_batch_size: 16
  weight_decay: 0.01
  validate_every: 500
