# The recipe of the shipped base model. docs/base.md gives its corpora and its command.
# Keys left out have the values in hparams.yaml.
out: runs/base
report_clips: 0

data:
  validation_share: 0.01

features:
  ssl_model: openai/whisper-base
  ssl_layer: 5
  perturbed_share: 1.0

conversion:
  reference_steps: 25

loader:
  index_by: balanced
  memory_budget_gb: 8.0

model:                      # Keys with no comment mean what the default model's do.
  name: base
  bottleneck: 128
  width: 224
  blocks: 6
  kernel: 5
  perturbed_rate: 0.6
  widening: 1.3
  synthesiser_width: 160
  synthesiser_blocks: 3
  bursts: true
  spectral_share: 0.09
  adversarial_share: 0.46
  voice_size: 128           # channels of the vector that the encoder makes of a reference
  reference_frames: 160     # loud frames that it hears for each item
  new_voice_rate: 0.6       # share of items whose formants, pitch and colour are moved, as another voice's
  keeps_voices: false       # true stores each training voice, for --to
  quiet_db: 45              # when converting, the room is at least this far below the speech
  decay_db: 9               # and a sound may die by at least this much in a frame

train:
  steps: 15300
  batch_size: 32
  validate_every: 1000
