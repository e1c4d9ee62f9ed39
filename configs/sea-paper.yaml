# SEA at its published size. Its authors released no trainer, so the training settings are ours.
# Use the result as another run's teacher with sea.run.
# Keys left out have the values in hparams.yaml.

model:
  name: sea
  encoder_width: 512        # channels of the wide blocks
  encoder_depth: 5          # wide blocks
  code_size: 8              # channels of a code
  decoder_width: 1024       # of the LSTM
  decoder_layers: 3

loader:
  max_len_pad: 192
  num_workers: 4

train:
  steps: 200000
  batch_size: 16
  learning_rate: 0.0001
  reference_batch_size: 16
  schedule: constant
  weight_decay: 0           # with the next two: plain Adam
  beta2: 0.999
  clip_norm: 0
  validate_every: 5000

checkpoints:
  every: 5000
  backup_every: 100000
