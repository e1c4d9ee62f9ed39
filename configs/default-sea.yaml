# The default model with the SEA teacher: no download, and less clear speech.
# Keys left out have the values in hparams.yaml.

features:
  teacher: sea
  perturbed_share: 1.0      # SEA is cheap to run, and its codes hide the voice less well
  harshness: 0.2            # so the decoder needs many examples of other voices in the clean

sea:
  code_size: 32

model:
  name: default
  noise: 0.05
  perturbed_rate: 0.8
  spectral_share: 0.12
  adversarial_share: 0.35

conversion:
  reference_steps: 50

train:
  warm_start: none
  steps: 3800               # with every utterance perturbed, there is more to learn
