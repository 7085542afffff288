# Each case is the arguments of `archsim`. Release 1f8c40e ran it with --checkpoint-at, a little before half-way, and
# wrote the folder of the same name: checkpoint.zip, config.json and stats.txt. They are never regenerated.
hogwild: se.py --nodelets 2 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 8
hogwild-cached: >
  se.py --nodelets 2 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 8 --caches --cache-size 1KiB
  --prefetcher indirect --mem-type DDR4_1600_1x8
hogwild-two-nodes: se.py --machine emu-design --nodelets 10 --cores 1 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 20
buckwild: se.py --nodelets 2 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 8 --algorithm buckwild
minibatch: se.py --nodelets 2 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 8 --algorithm minibatch --batch 8
locked: se.py --nodelets 2 --samples 40 --features 200 --non-zeros 8 --epochs 2 --threads 8 --algorithm locked
full-token: >
  se.py --nodelets 2 --samples 60 --features 100 --non-zeros 8 --epochs 2 --threads 8 --algorithm hogwild++ --clusters 2
  --tau1 10
sparse-token: >
  se.py --nodelets 2 --samples 60 --features 200 --non-zeros 8 --epochs 2 --threads 8 --algorithm hogwild++ --clusters 2
  --tau1 10 --token sparse --loop study
stream: se.py --nodelets 2 --workload stream --threads 6 --elements 300
cuckoo: se.py --nodelets 2 --workload cuckoo --capacity 256 --lookups 200
dram: replay.py --requests 600 --span 1MiB --outstanding 16 --mem-type DDR4_2400_8x8
dram-cached: >
  replay.py --requests 600 --span 1MiB --caches --cache-size 1KiB --prefetcher stride --replacement-policy srrip
  --monitor mem-side
multicore: >
  se.py --machine xeon --cores 2 --cores-per-socket 1 --channels 1 --cache-size 20KiB --samples 40 --features 200
  --non-zeros 8 --epochs 2
collective: cluster.py --machine ndv5 --nodes 2 --gpus-per-node 8 --size 8MiB --algorithm ring
data-parallel: cluster.py --machine star --nodes 3 --workload data-parallel --sync ring --model-size 20MB
byteps: >
  cluster.py --machine fat-tree --nodes 4 --leaf-size 2 --cpu-nodes 2 --workload data-parallel --sync byteps --model-size 8MB
  --partitions 4
background: cluster.py --machine star --nodes 4 --size 16MiB --iterations 4 --background 0.2
pipeline: cluster.py --machine star --nodes 3 --bandwidth 10Gb/s --workload pipeline --model gnmt
megatron: >
  cluster.py --machine star --nodes 4 --workload megatron --layers 4 --hidden 1024 --heads 8 --batch 4 --tensor-parallel 2
  --pipeline-parallel 2
recsys: cluster.py --machine star --nodes 2 --workload recsys --batch 256
llm-checkpoint: >
  cluster.py --machine star --nodes 2 --disks 1 --pcie-bandwidth 20GB/s --workload llm-checkpoint --parameters 1e9 --batch 8
  --tokens 1e9 --mode hierarchical --failure-rate 500 --campaigns 4
chakra: cluster.py --workload chakra --trace ../../chakra --nodes 2
task-graph: replay.py ../../task.graph --nodes 2 --cpu-nodes 1
program-trace: replay.py ../../program.trace --nodelets 2
nodelet-hosts: >
  se.py --machine emu-design --nodelets 16 --cores 1 -P system.hosts[:].chunk=1KiB --workload data-parallel --sync ring
  --model-size 4kB
