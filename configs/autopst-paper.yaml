# AutoPST at its published size, with SEA at its own. The teacher's training settings and the
# even division between the stages are ours.
# Keys left out have the values in hparams.yaml.

model:
  name: autopst
  encoder_width: 512        # channels of the code encoder's wide blocks
  encoder_depth: 5          # wide blocks
  code_size: 4              # its bottleneck
  width: 256                # of both Transformers
  heads: 8
  feed_forward: 1024
  layers: 4                 # in each
  dropout: 0.1
  speaker_size: 0           # width of the one-hot speaker; 0 means the number of voices
  first_stage_share: 0.5    # of train.steps; 0 is the one-stage ablation
  resampling: similarity    # segment_np; random and none are the other ablation
  guided_attention: 0       # weight of a loss on attention far from the diagonal
  reduction: 1              # frames decoded a step
  frame_dropout: 0          # share of the fed-back frames zeroed, also when converting
  end_code: false           # also append training's all-zero code when converting
  piece_length_s: 2.0       # longer input is split at pauses
  most_stretch: 2.0         # a piece's output is cut at this many times its length
  stop_threshold: 0.48      # the probability of having ended at which a piece stops

features:
  teacher: sea

sea:
  steps: 200000
  learning_rate: 0.0002
  max_len_pad: 192
  encoder_width: 512        # channels of the wide blocks
  encoder_depth: 5          # wide blocks
  code_size: 8              # channels of a code
  decoder_width: 1024       # of the LSTM
  decoder_layers: 3

loader:
  max_len_pad: 800
  num_workers: 4

train:
  steps: 580000
  batch_size: 4
  learning_rate: 0.0001
  reference_batch_size: 4
  schedule: constant
  weight_decay: 0           # with the next two: plain Adam
  beta2: 0.999
  clip_norm: 0
  validate_every: 5000

checkpoints:
  every: 5000
  backup_every: 100000
