# Checkpoints of version 2, written as those of ../../1/runs were. They are never regenerated.
hogwild: se.py --nodelets 2 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 8
dram-cached: >
  replay.py --requests 600 --span 1MiB --caches --cache-size 1KiB --prefetcher stride --replacement-policy srrip
  --monitor mem-side
multicore: >
  se.py --machine xeon --cores 2 --cores-per-socket 1 --channels 1 --cache-size 20KiB --samples 40 --features 200
  --non-zeros 8 --epochs 2
pipeline: cluster.py --machine star --nodes 3 --bandwidth 10Gb/s --workload pipeline --model gnmt
megatron: >
  cluster.py --machine star --nodes 4 --workload megatron --layers 4 --hidden 1024 --heads 8 --batch 4 --tensor-parallel 2
  --pipeline-parallel 2
nodelet-hosts: >
  se.py --machine emu-design --nodelets 16 --cores 1 -P system.hosts[:].chunk=1KiB --workload data-parallel --sync ring
  --model-size 4kB
