# SpeechSplit at its published size: 660,000 steps each for pitch converter and generator.
# Keys left out have the values in hparams.yaml.

model:
  name: speechsplit
  version: 1                # 2 feeds the encoders monotone, warped speech (SpeechSplit 2.0)
  content_width: 512        # channels of the content encoder's blocks
  content_size: 8           # its bottleneck: LSTM channels in each direction,
  content_stride: 8         # kept once in this many frames
  pitch_width: 256          # the same three for the pitch encoder
  pitch_size: 32
  pitch_stride: 8
  rhythm_width: 128         # and for the rhythm encoder
  rhythm_size: 1
  rhythm_stride: 8
  decoder_width: 512        # of the generator's LSTM, in each direction
  decoder_layers: 3
  pitch_decoder_width: 256  # of the pitch converter's
  speaker_size: 0           # width of the one-hot speaker; 0 means the number of voices
  crop_min: 64              # frames in a training crop
  crop_max: 128
  pad_length: 192           # frames that every input is padded to
  pitch_converter_share: 0.5  # of train.steps, taken first; 0 trains none

loader:
  max_len_pad: 192
  num_workers: 4

train:
  steps: 1320000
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
