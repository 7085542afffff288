version: 1
description: An eighth of the synthetic news20 shape, for one epoch
base: svm
dataset: news20
samples: 2000
epochs: 1
