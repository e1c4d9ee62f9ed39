# The default model with the SEA teacher: no download, and no leaning toward English.
# Keys left out have the values in hparams.yaml.

features:
  teacher: sea
  perturbed_share: 1.0      # SEA is cheap to run, and its codes hide the voice less well

model:
  name: default
  perturbed_rate: 0.6
