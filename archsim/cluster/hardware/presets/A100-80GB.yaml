version: 1
description: "A100 SXM with 80 GB"
base: A100
