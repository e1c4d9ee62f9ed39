# AutoPST for a CPU: narrow layers, and four aids that the paper does without.
# Keys left out have the values in hparams.yaml.

model:
  name: autopst
  encoder_width: 96         # channels of the code encoder's wide blocks
  encoder_depth: 1          # wide blocks
  code_size: 8              # its bottleneck
  width: 96                 # of both Transformers
  heads: 2
  feed_forward: 256
  layers: 2                 # in each
  dropout: 0
  speaker_size: 0           # width of the one-hot speaker; 0 means the number of voices
  first_stage_share: 0.6    # of train.steps; 0 is the one-stage ablation
  resampling: similarity    # segment_np; random and none are the other ablation
  guided_attention: 10      # weight of a loss on attention far from the diagonal
  reduction: 3              # frames decoded a step
  frame_dropout: 0.5        # share of the fed-back frames zeroed, also when converting
  end_code: true            # also append training's all-zero code when converting
  piece_length_s: 2.0       # longer input is split at pauses
  most_stretch: 2.0         # a piece's output is cut at this many times its length
  stop_threshold: 0.48      # the probability of having ended at which a piece stops

features:
  teacher: sea

loader:
  max_len_pad: 125

train:
  steps: 7000
  batch_size: 12
  learning_rate: 0.002
  reference_batch_size: 12
  weight_decay: 0.01
  validate_every: 500
