version: 1
base: svm
dataset: covtype
samples: 20
epochs: 1
