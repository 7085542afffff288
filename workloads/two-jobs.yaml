version: 1
description: "Two training jobs on one network, each on half of the hosts"
base: jobs
jobs:
  vision:
    base: data-parallel
    model: vgg16
  language:
    base: data-parallel
    model: bert-large
    start: 5ms
