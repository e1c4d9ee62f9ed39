# Trains own_model.py, given as --plugin. Every other key has its default from hparams.yaml.
out: runs/own

model:
  name: own
  width: 96

train:
  steps: 600
