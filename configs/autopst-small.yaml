# AutoPST for a CPU: narrow layers, and aids that the paper does without (see docs/models.md).
# Keys left out have the values in hparams.yaml.

model:
  name: autopst
  encoder_width: 128        # channels of the code encoder's wide blocks
  encoder_depth: 1          # wide blocks
  code_size: 48             # its bottleneck
  width: 128                # of both Transformers
  heads: 4
  feed_forward: 256
  layers: 2                 # in each
  dropout: 0
  speaker_size: 0           # width of the one-hot speaker; 0 means the number of voices
  first_stage_share: 0.6    # of train.steps; 0 is the one-stage ablation
  resampling: similarity    # segment_np; random and none are the other ablation
  guided_attention: 0       # weight of a loss on attention far from the diagonal
  reduction: 2              # frames decoded a step
  frame_dropout: 0.5        # share of the fed-back frames zeroed, also when converting
  pointer: true             # attend round a pointer into the codes
  duration_head: true       # each code's predicted duration moves it; false has the decoder learn its advance
  duration_noise: 1.0       # added to what that prediction hears in training, so that it leans on the voice
  input: codes              # the code encoder hears the teacher's codes, or cepstra
  perturbed_rate: 0.8       # how often an utterance's perturbed codes are used, if it has them
  code_noise: 0.15          # added to the narrow codes in training
  centred_mel: true         # predict the mel in deviations from the corpus's mean
  mel_loss: l1              # or l2
  pooled_conversion: true   # pool the codes when converting too
  quantile: 1.0             # of segment_np then; 0 means the middle of its rates
  end_code: true            # also append training's all-zero code when converting
  piece_length_s: 2.0       # longer input is split at pauses
  most_stretch: 2.0         # a piece's output is cut at this many times its length
  stop_threshold: 0.48      # with no pointer, the probability of having ended at which a piece stops

loader:
  max_len_pad: 125

train:
  steps: 5000
  batch_size: 12
  learning_rate: 0.002
  reference_batch_size: 12
  weight_decay: 0.01
  validate_every: 500
