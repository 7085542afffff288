# An eighth of the synthetic news20 shape, for one epoch: a sparse problem that runs in seconds.
version: 1
base: svm
dataset: news20
samples: 2000
epochs: 1
