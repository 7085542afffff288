# Each case is the arguments of `archsim`. Its statistics must equal NAME.stats.txt; tools/update_golden rewrites that.
hogwild-chick: se.py --samples 600 --epochs 3
hogwild-two-nodes: se.py --machine emu-design --nodelets 10 --dataset rcv1 --samples 300 --epochs 2 --seed 7
hogwild-software-atomics: >
  se.py --nodelets 2 --dataset covtype --samples 400 --threads 200 --epochs 2
  -P system.nodelet[:].float_atomics=false
histogram-pathfinder: se.py --machine pathfinder --nodelets 2 --workload histogram --size 20000
ring: examples/ring.py -P system.workload.samples=500
