# SpeechSplit for a CPU: narrow layers and short crops.
# Keys left out have the values in hparams.yaml.

model:
  name: speechsplit
  version: 1                # 2 feeds the encoders monotone, warped speech (SpeechSplit 2.0)
  content_width: 96         # channels of the content encoder's blocks
  content_size: 32          # its bottleneck: LSTM channels in each direction,
  content_stride: 2         # kept once in this many frames
  pitch_width: 32           # the same three for the pitch encoder
  pitch_size: 16
  pitch_stride: 4
  rhythm_width: 64          # and for the rhythm encoder
  rhythm_size: 1
  rhythm_stride: 4
  decoder_width: 128        # of the generator's LSTM, in each direction
  decoder_layers: 2
  pitch_decoder_width: 64   # of the pitch converter's
  speaker_size: 0           # width of the one-hot speaker; 0 means the number of voices
  crop_min: 40              # frames in a training crop
  crop_max: 56
  pad_length: 64            # frames that every input is padded to
  pitch_converter_share: 0.11 # of train.steps, taken first; 0 trains none
  centred_mel: true         # hear each band about its own mean, and predict about the corpus's
  mel_loss: l1              # or l2
  perturbation: 1.0         # how far the encoders' mels are warped and equalised in training
  resampled_rate: 0.3       # share of the items whose content and pitch are resampled
  block_resampling: false   # resample again after each of the encoders' blocks
  absolute_pitch: true      # the pitch code holds F0 itself, learned from transposed copies; else only its contour

loader:
  max_len_pad: 64

train:
  steps: 16000
  batch_size: 16
  learning_rate: 0.003
  reference_batch_size: 16
  weight_decay: 0.01
  validate_every: 500
