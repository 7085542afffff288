# What release 1f8c40e offered to scripts: each name, with its arguments if it is a function, and each command's flags.
names:
  archsim.machines.channel:ChannelMachine.build:
  archsim.machines.cluster:ClusterMachine.build:
  archsim:Array:
  archsim:Array.__init__:
  archsim:ExitCause:
  archsim:ExitCause.FINISHED:
  archsim:ExitCause.LIMIT:
  archsim:ExitCause.INTERRUPT:
  archsim:ExitEvent:
  archsim:ExitEvent.getCause:
  archsim:ExitEvent.getCode:
  archsim:ExitEvent.__init__: cause tick
  archsim:ScriptParser:
  archsim:ScriptParser.__init__: description machine workload
  archsim:ScriptParser.add_object: name member positional
  archsim:ScriptParser.names_program_trace:
  archsim:ScriptParser.names_task_graph:
  archsim:ScriptParser.parse_args: args namespace
  archsim:ScriptParser.explain_stray: word
  archsim:ScriptParser.run: root options
  archsim:__version__:
  archsim:checkpoint: folder
  archsim:curTick:
  archsim:instantiate: checkpoint_dir root
  archsim:kernel: function
  archsim:run: machine workload seed max_tick params
  archsim:simulate: ticks
  archsim:stats:
  archsim.objects:Chakra:
  archsim.objects:Chakra.trace:
  archsim.objects:Chakra.roofline:
  archsim.objects:Chakra.extras:
  archsim.objects:Chakra.input_files:
  archsim.objects:Chakra.make_tasks:
  archsim.objects:Chakra.summary: values
  archsim.objects:Chase:
  archsim.objects:Chase.block:
  archsim.objects:Chase.elements:
  archsim.objects:Chase.load: memory
  archsim.objects:Chase.is_right:
  archsim.objects:Cluster:
  archsim.objects:Cluster.hosts:
  archsim.objects:Cluster.network:
  archsim.objects:Cluster.transport:
  archsim.objects:Cluster.collectives:
  archsim.objects:Cluster.validate:
  archsim.objects:Cluster.create: simulation
  archsim.objects:Cluster.nodelet_hosts:
  archsim.objects:Cluster.layout:
  archsim.objects:CoherentCache:
  archsim.objects:CoherentCache.parameter_only:
  archsim.objects:CoherentCache.line_size:
  archsim.objects:CoherentCache.size:
  archsim.objects:CoherentCache.assoc:
  archsim.objects:CoherentCache.replacement_policy:
  archsim.objects:CoherentCache.prefetcher:
  archsim.objects:CoherentCache.sets:
  archsim.objects:CoherentCache.validate:
  archsim.objects:Collective:
  archsim.objects:Collective.op:
  archsim.objects:Collective.size:
  archsim.objects:Collective.algorithm:
  archsim.objects:Collective.devices:
  archsim.objects:Collective.groups:
  archsim.objects:Collective.skew:
  archsim.objects:Collective.iterations:
  archsim.objects:Collective.statistics:
  archsim.objects:Collective.ranks:
  archsim.objects:Collective.validate:
  archsim.objects:Collective.build: layout
  archsim.objects:Collective.summary: values
  archsim.objects:CollectiveLibrary:
  archsim.objects:CollectiveLibrary.parameter_only:
  archsim.objects:CollectiveLibrary.protocol:
  archsim.objects:CollectiveLibrary.launch_time:
  archsim.objects:CollectiveLibrary.peer_time:
  archsim.objects:CollectiveLibrary.simple_latency:
  archsim.objects:CollectiveLibrary.simple_network_latency:
  archsim.objects:CollectiveLibrary.ll128_latency:
  archsim.objects:CollectiveLibrary.ll128_network_latency:
  archsim.objects:CollectiveLibrary.ll128_efficiency:
  archsim.objects:CollectiveLibrary.ll_latency:
  archsim.objects:CollectiveLibrary.ll_network_latency:
  archsim.objects:CollectiveLibrary.ll_efficiency:
  archsim.objects:CollectiveLibrary.tree_efficiency:
  archsim.objects:CollectiveLibrary.direct_efficiency:
  archsim.objects:CollectiveLibrary.chunk_size:
  archsim.objects:CollectiveLibrary.switch_reduction:
  archsim.objects:CollectiveLibrary.switch_latency:
  archsim.objects:CollectiveLibrary.switch_efficiency:
  archsim.objects:CollectiveLibrary.protocols:
  archsim.objects:CommMonitor:
  archsim.objects:CommMonitor.trace_file:
  archsim.objects:CommMonitor.cpu_side:
  archsim.objects:CommMonitor.mem_side:
  archsim.objects:CommMonitor.cold_state:
  archsim.objects:CommMonitor.statistics:
  archsim.objects:CommMonitor.splice: port position
  archsim.objects:CommMonitor.file_name:
  archsim.objects:CommMonitor.validate:
  archsim.objects:CommMonitor.create: simulation
  archsim.objects:CommMonitor.restored:
  archsim.objects:CommMonitor.write_results: folder
  archsim.objects:Core:
  archsim.objects:Core.parameter_only:
  archsim.objects:Core.migrates:
  archsim.objects:Core.float_atomics:
  archsim.objects:Core.socket:
  archsim.objects:Core.l1:
  archsim.objects:Core.l2:
  archsim.objects:Core.number:
  archsim.objects:Core.capacity:
  archsim.objects:Core.slots:
  archsim.objects:Core.charges_transfers:
  archsim.objects:Core.has_cache:
  archsim.objects:Core.shared_cache_bytes:
  archsim.objects:Core.launch: thread
  archsim.objects:CovertChannel:
  archsim.objects:CovertChannel.technique:
  archsim.objects:CovertChannel.bits:
  archsim.objects:CovertChannel.touched_lines:
  archsim.objects:CovertChannel.probe_order:
  archsim.objects:CovertChannel.noise_threads:
  archsim.objects:CovertChannel.bit_period:
  archsim.objects:CovertChannel.stride:
  archsim.objects:CovertChannel.max_ways:
  archsim.objects:CovertChannel.state:
  archsim.objects:CovertChannel.statistics:
  archsim.objects:CovertChannel.validate:
  archsim.objects:CovertChannel.load: memory
  archsim.objects:CovertChannel.notified: value
  archsim.objects:CovertChannel.last: what
  archsim.objects:CovertChannel.measured: bit
  archsim.objects:CovertChannel.bit_rate:
  archsim.objects:CovertChannel.error_rate:
  archsim.objects:CovertChannel.capacity:
  archsim.objects:CovertChannel.progress:
  archsim.objects:CovertChannel.summary: values
  archsim.objects:Crossbar:
  archsim.objects:Crossbar.port_bandwidth:
  archsim.objects:Crossbar.port_latency:
  archsim.objects:Crossbar.build: endpoints
  archsim.objects:Cuckoo:
  archsim.objects:Cuckoo.table:
  archsim.objects:Cuckoo.slots:
  archsim.objects:Cuckoo.capacity:
  archsim.objects:Cuckoo.load_factor:
  archsim.objects:Cuckoo.displacements:
  archsim.objects:Cuckoo.lookups:
  archsim.objects:Cuckoo.threads:
  archsim.objects:Cuckoo.state:
  archsim.objects:Cuckoo.statistics:
  archsim.objects:Cuckoo.validate:
  archsim.objects:Cuckoo.load: memory
  archsim.objects:Cuckoo.keys:
  archsim.objects:Cuckoo.notified: value
  archsim.objects:Cuckoo.finished:
  archsim.objects:Cuckoo.read_counters:
  archsim.objects:Cuckoo.reset_counters:
  archsim.objects:Cuckoo.summary: values
  archsim.objects:DDR3_1600_8x8:
  archsim.objects:DDR3_1600_8x8.banks_per_rank:
  archsim.objects:DDR3_1600_8x8.bank_groups_per_rank:
  archsim.objects:DDR3_1600_8x8.tCK:
  archsim.objects:DDR3_1600_8x8.tBURST:
  archsim.objects:DDR3_1600_8x8.tCCD_L:
  archsim.objects:DDR3_1600_8x8.tRCD:
  archsim.objects:DDR3_1600_8x8.tCL:
  archsim.objects:DDR3_1600_8x8.tCWL:
  archsim.objects:DDR3_1600_8x8.tRP:
  archsim.objects:DDR3_1600_8x8.tRAS:
  archsim.objects:DDR3_1600_8x8.tRRD:
  archsim.objects:DDR3_1600_8x8.tRRD_L:
  archsim.objects:DDR3_1600_8x8.tXAW:
  archsim.objects:DDR3_1600_8x8.tWTR:
  archsim.objects:DDR3_1600_8x8.tRTW:
  archsim.objects:DDR3_1600_8x8.tCS:
  archsim.objects:DDR3_1600_8x8.tRFC:
  archsim.objects:DDR4_1600_1x8:
  archsim.objects:DDR4_1600_1x8.size:
  archsim.objects:DDR4_1600_1x8.burst_size:
  archsim.objects:DDR4_1600_1x8.row_size:
  archsim.objects:DDR4_1600_1x8.ranks_per_channel:
  archsim.objects:DDR4_1600_1x8.tCK:
  archsim.objects:DDR4_1600_1x8.tBURST:
  archsim.objects:DDR4_1600_1x8.tRRD:
  archsim.objects:DDR4_1600_1x8.tRRD_L:
  archsim.objects:DDR4_1600_1x8.tCCD_L:
  archsim.objects:DDR4_1600_1x8.tRTW:
  archsim.objects:DDR4_1600_1x8.tCS:
  archsim.objects:DDR4_2400_8x8:
  archsim.objects:DDR5_4400_4x8:
  archsim.objects:DDR5_4400_4x8.size:
  archsim.objects:DDR5_4400_4x8.row_size:
  archsim.objects:DDR5_4400_4x8.ranks_per_channel:
  archsim.objects:DDR5_4400_4x8.banks_per_rank:
  archsim.objects:DDR5_4400_4x8.bank_groups_per_rank:
  archsim.objects:DDR5_4400_4x8.tCK:
  archsim.objects:DDR5_4400_4x8.tBURST:
  archsim.objects:DDR5_4400_4x8.tRRD:
  archsim.objects:DDR5_4400_4x8.tRCD:
  archsim.objects:DDR5_4400_4x8.tCL:
  archsim.objects:DDR5_4400_4x8.tRP:
  archsim.objects:DDR5_4400_4x8.tXAW:
  archsim.objects:DDR5_4400_4x8.tCWL:
  archsim.objects:DDR5_4400_4x8.tRRD_L:
  archsim.objects:DDR5_4400_4x8.tWR:
  archsim.objects:DDR5_4400_4x8.tWTR:
  archsim.objects:DDR5_4400_4x8.tWTR_L:
  archsim.objects:DDR5_4400_4x8.tRTW:
  archsim.objects:DDR5_4400_4x8.tCS:
  archsim.objects:DDR5_4400_4x8.tRFC:
  archsim.objects:DDR5_4400_4x8.tREFI:
  archsim.objects:DRAMInterface:
  archsim.objects:DRAMInterface.parameter_only:
  archsim.objects:DRAMInterface.size:
  archsim.objects:DRAMInterface.burst_size:
  archsim.objects:DRAMInterface.row_size:
  archsim.objects:DRAMInterface.ranks_per_channel:
  archsim.objects:DRAMInterface.banks_per_rank:
  archsim.objects:DRAMInterface.bank_groups_per_rank:
  archsim.objects:DRAMInterface.page_policy:
  archsim.objects:DRAMInterface.max_accesses_per_row:
  archsim.objects:DRAMInterface.activation_limit:
  archsim.objects:DRAMInterface.tCK:
  archsim.objects:DRAMInterface.tBURST:
  archsim.objects:DRAMInterface.tCCD_L:
  archsim.objects:DRAMInterface.tRCD:
  archsim.objects:DRAMInterface.tCL:
  archsim.objects:DRAMInterface.tCWL:
  archsim.objects:DRAMInterface.tRP:
  archsim.objects:DRAMInterface.tRAS:
  archsim.objects:DRAMInterface.tRRD:
  archsim.objects:DRAMInterface.tRRD_L:
  archsim.objects:DRAMInterface.tXAW:
  archsim.objects:DRAMInterface.tWR:
  archsim.objects:DRAMInterface.tWTR:
  archsim.objects:DRAMInterface.tWTR_L:
  archsim.objects:DRAMInterface.tRTP:
  archsim.objects:DRAMInterface.tRTW:
  archsim.objects:DRAMInterface.tCS:
  archsim.objects:DRAMInterface.tRFC:
  archsim.objects:DRAMInterface.tREFI:
  archsim.objects:DRAMInterface.times:
  archsim.objects:DRAMInterface.validate:
  archsim.objects:DataParallel:
  archsim.objects:DataParallel.model_size:
  archsim.objects:DataParallel.consistency:
  archsim.objects:DataParallel.staleness:
  archsim.objects:DataParallel.replicate:
  archsim.objects:DataParallel.servers:
  archsim.objects:DataParallel.resize_at:
  archsim.objects:DataParallel.fail_at:
  archsim.objects:DataParallel.fail_server:
  archsim.objects:DataParallel.detection_time:
  archsim.objects:DataParallel.statistics:
  archsim.objects:DataParallel.validate:
  archsim.objects:DataParallel.build: layout
  archsim.objects:DataParallel.summary: values
  archsim.objects:DataParallel.describe_throughput: rate values
  archsim.objects:DirectLinks:
  archsim.objects:DirectLinks.link_bandwidth:
  archsim.objects:DirectLinks.link_latency:
  archsim.objects:DirectLinks.switch_links:
  archsim.objects:DirectLinks.build: endpoints
  archsim.objects:Dma:
  archsim.objects:Dma.burst:
  archsim.objects:Dma.outstanding:
  archsim.objects:Dma.net_port:
  archsim.objects:Dma.statistics:
  archsim.objects:Dma.validate:
  archsim.objects:Dma.bursts:
  archsim.objects:Dma.create: simulation
  archsim.objects:Dragonfly:
  archsim.objects:Dragonfly.router_size:
  archsim.objects:Dragonfly.group_size:
  archsim.objects:Dragonfly.global_bandwidth:
  archsim.objects:Dragonfly.build: endpoints
  archsim.objects:FatTree:
  archsim.objects:FatTree.leaf_size:
  archsim.objects:FatTree.taper:
  archsim.objects:FatTree.rails:
  archsim.objects:FatTree.planes:
  archsim.objects:FatTree.routing:
  archsim.objects:FatTree.rail_count:
  archsim.objects:FatTree.plane_count:
  archsim.objects:FatTree.build: endpoints
  archsim.objects:FatTree.build_with_storage: hosts bandwidth
  archsim.objects:FlowNetwork:
  archsim.objects:FlowNetwork.topology:
  archsim.objects:FlowNetwork.front_end:
  archsim.objects:FlowNetwork.storage_bandwidth:
  archsim.objects:FlowNetwork.statistics:
  archsim.objects:FlowNetwork.trace_points:
  archsim.objects:FlowNetwork.links:
  archsim.objects:FlowNetwork.flows:
  archsim.objects:FlowNetwork.before_counting: action
  archsim.objects:FlowNetwork.read_counters:
  archsim.objects:FlowNetwork.reset_counters:
  archsim.objects:FlowNetwork.carry: links
  archsim.objects:FlowNetwork.capacities: simulation
  archsim.objects:FlowNetwork.create: simulation
  archsim.objects:FlowNetwork.restored:
  archsim.objects:GraphTopology:
  archsim.objects:GraphTopology.graph:
  archsim.objects:GraphTopology.bandwidth:
  archsim.objects:GraphTopology.latency:
  archsim.objects:GraphTopology.build: endpoints
  archsim.objects:GraphTrace:
  archsim.objects:GraphTrace.trace:
  archsim.objects:GraphTrace.make_tasks:
  archsim.objects:GraphTrace.summary: values
  archsim.objects:GraphWorkload:
  archsim.objects:GraphWorkload.abstract:
  archsim.objects:GraphWorkload.state:
  archsim.objects:GraphWorkload.needs_storage:
  archsim.objects:GraphWorkload.trace_out:
  archsim.objects:GraphWorkload.stragglers:
  archsim.objects:GraphWorkload.slowdown:
  archsim.objects:GraphWorkload.symmetry:
  archsim.objects:GraphWorkload.background:
  archsim.objects:GraphWorkload.statistics:
  archsim.objects:GraphWorkload.trace_points:
  archsim.objects:GraphWorkload.build: layout
  archsim.objects:GraphWorkload.make_tasks:
  archsim.objects:GraphWorkload.cluster:
  archsim.objects:GraphWorkload.layout:
  archsim.objects:GraphWorkload.tasks:
  archsim.objects:GraphWorkload.pace:
  archsim.objects:GraphWorkload.pace_of: measure
  archsim.objects:GraphWorkload.task_log:
  archsim.objects:GraphWorkload.charted:
  archsim.objects:GraphWorkload.write_results: folder
  archsim.objects:GraphWorkload.iteration_time:
  archsim.objects:GraphWorkload.create: simulation
  archsim.objects:GraphWorkload.init:
  archsim.objects:GraphWorkload.startup:
  archsim.objects:GraphWorkload.restored:
  archsim.objects:GraphWorkload.rehearse: graph
  archsim.objects:GraphWorkload.state_arrays:
  archsim.objects:GraphWorkload.derived_structure:
  archsim.objects:GraphWorkload.progress:
  archsim.objects:GraphWorkload.waiting_for:
  archsim.objects:GraphWorkload.own_limit: values
  archsim.objects:GraphWorkload.summary: values
  archsim.objects:GraphWorkload.describe_throughput: rate values
  archsim.objects:GraphWorkload.refuse_unless: applies cause
  archsim.objects:GroupedTopology:
  archsim.objects:GroupedTopology.group_size:
  archsim.objects:GroupedTopology.port_bandwidth:
  archsim.objects:GroupedTopology.port_latency:
  archsim.objects:GroupedTopology.endpoints_are_nodes:
  archsim.objects:GroupedTopology.build: endpoints
  archsim.objects:HBM_2000_4H_1x64:
  archsim.objects:HBM_2000_4H_1x64.size:
  archsim.objects:HBM_2000_4H_1x64.burst_size:
  archsim.objects:HBM_2000_4H_1x64.row_size:
  archsim.objects:HBM_2000_4H_1x64.ranks_per_channel:
  archsim.objects:HBM_2000_4H_1x64.tCK:
  archsim.objects:HBM_2000_4H_1x64.tBURST:
  archsim.objects:HBM_2000_4H_1x64.tCCD_L:
  archsim.objects:HBM_2000_4H_1x64.tRCD:
  archsim.objects:HBM_2000_4H_1x64.tCL:
  archsim.objects:HBM_2000_4H_1x64.tRTW:
  archsim.objects:HBM_2000_4H_1x64.tCWL:
  archsim.objects:HBM_2000_4H_1x64.tRP:
  archsim.objects:HBM_2000_4H_1x64.tWR:
  archsim.objects:HBM_2000_4H_1x64.tRAS:
  archsim.objects:HBM_2000_4H_1x64.tRRD:
  archsim.objects:HBM_2000_4H_1x64.tWTR:
  archsim.objects:HBM_2000_4H_1x64.tRRD_L:
  archsim.objects:HBM_2000_4H_1x64.tXAW:
  archsim.objects:HBM_2000_4H_1x64.tWTR_L:
  archsim.objects:HBM_2000_4H_1x64.tRTP:
  archsim.objects:HBM_2000_4H_1x64.tCS:
  archsim.objects:HBM_2000_4H_1x64.tRFC:
  archsim.objects:HBM_2000_4H_1x64.tREFI:
  archsim.objects:Host:
  archsim.objects:Host.nodes:
  archsim.objects:Host.gpus_per_node:
  archsim.objects:Host.gpu:
  archsim.objects:Host.gpu_memory:
  archsim.objects:Host.gpu_efficiency:
  archsim.objects:Host.gpu_bandwidth:
  archsim.objects:Host.nvlink:
  archsim.objects:Host.nvlink_bandwidth:
  archsim.objects:Host.pcie_switches:
  archsim.objects:Host.pcie_bandwidth:
  archsim.objects:Host.uplink_bandwidth:
  archsim.objects:Host.memory_bandwidth:
  archsim.objects:Host.memory_size:
  archsim.objects:Host.nics:
  archsim.objects:Host.nic_bandwidth:
  archsim.objects:Host.disks:
  archsim.objects:Host.disk_bandwidth:
  archsim.objects:Host.disk_size:
  archsim.objects:Host.cpu_flops:
  archsim.objects:Host.sum_rate:
  archsim.objects:Host.update_rate:
  archsim.objects:Host.outline:
  archsim.objects:Host.computing_as: model
  archsim.objects:Host.validate:
  archsim.objects:Host.model:
  archsim.objects:Host.has_nvswitch:
  archsim.objects:Host.nic_of: gpu
  archsim.objects:HostProgram:
  archsim.objects:HostProgram.serves_another:
  archsim.objects:HostProgram.grain:
  archsim.objects:HostProgram.max_threads:
  archsim.objects:HostProgram.validate:
  archsim.objects:HostProgram.reserve: words on_done
  archsim.objects:HostProgram.load: memory
  archsim.objects:HostProgram.values:
  archsim.objects:HostProgram.run: ticket what first words other slots
  archsim.objects:HostProgram.startup:
  archsim.objects:HostProgram.main_ended: bits
  archsim.objects:InstructionCosts:
  archsim.objects:InstructionCosts.parameter_only:
  archsim.objects:InstructionCosts.integer:
  archsim.objects:InstructionCosts.multiply:
  archsim.objects:InstructionCosts.divide:
  archsim.objects:InstructionCosts.floating:
  archsim.objects:InstructionCosts.function:
  archsim.objects:InstructionCosts.branch:
  archsim.objects:InstructionCosts.memory:
  archsim.objects:InstructionCosts.spawn:
  archsim.objects:InstructionCosts.table:
  archsim.objects:LlmCheckpoint:
  archsim.objects:LlmCheckpoint.usual_machine:
  archsim.objects:LlmCheckpoint.needs_storage:
  archsim.objects:LlmCheckpoint.tokens:
  archsim.objects:LlmCheckpoint.interval:
  archsim.objects:LlmCheckpoint.mode:
  archsim.objects:LlmCheckpoint.partner:
  archsim.objects:LlmCheckpoint.drain_every:
  archsim.objects:LlmCheckpoint.keep:
  archsim.objects:LlmCheckpoint.all_read:
  archsim.objects:LlmCheckpoint.restart_time:
  archsim.objects:LlmCheckpoint.failure_rate:
  archsim.objects:LlmCheckpoint.wide_failures:
  archsim.objects:LlmCheckpoint.price:
  archsim.objects:LlmCheckpoint.campaigns:
  archsim.objects:LlmCheckpoint.sheet_flops:
  archsim.objects:LlmCheckpoint.sheet_write_time:
  archsim.objects:LlmCheckpoint.statistics:
  archsim.objects:LlmCheckpoint.size:
  archsim.objects:LlmCheckpoint.validate:
  archsim.objects:LlmCheckpoint.build: layout
  archsim.objects:LlmCheckpoint.phase_times:
  archsim.objects:LlmCheckpoint.findings:
  archsim.objects:LlmCheckpoint.measure: name
  archsim.objects:LlmCheckpoint.best_interval:
  archsim.objects:LlmCheckpoint.sheet:
  archsim.objects:LlmCheckpoint.summary: values
  archsim.objects:LlmCheckpoint.own_limit: values
  archsim.objects:Megatron:
  archsim.objects:Megatron.layers:
  archsim.objects:Megatron.hidden:
  archsim.objects:Megatron.heads:
  archsim.objects:Megatron.parameters:
  archsim.objects:Megatron.sequence:
  archsim.objects:Megatron.vocabulary:
  archsim.objects:Megatron.tensor_parallel:
  archsim.objects:Megatron.pipeline_parallel:
  archsim.objects:Megatron.batch:
  archsim.objects:Megatron.microbatch:
  archsim.objects:Megatron.interleave:
  archsim.objects:Megatron.recompute:
  archsim.objects:Megatron.scatter_gather:
  archsim.objects:Megatron.rank:
  archsim.objects:Megatron.statistics:
  archsim.objects:Megatron.split:
  archsim.objects:Megatron.ranked:
  archsim.objects:Megatron.flop_rate:
  archsim.objects:Megatron.idle:
  archsim.objects:Megatron.validate:
  archsim.objects:Megatron.build: layout
  archsim.objects:Megatron.add_iteration: layout
  archsim.objects:Megatron.summary: values
  archsim.objects:Megatron.describe_throughput: rate values
  archsim.objects:Megatron.charted:
  archsim.objects:Megatron.write_results: folder
  archsim.objects:MemCtrl:
  archsim.objects:MemCtrl.dram:
  archsim.objects:MemCtrl.read_buffer_size:
  archsim.objects:MemCtrl.write_buffer_size:
  archsim.objects:MemCtrl.write_high_thresh_perc:
  archsim.objects:MemCtrl.write_low_thresh_perc:
  archsim.objects:MemCtrl.min_writes_per_switch:
  archsim.objects:MemCtrl.static_frontend_latency:
  archsim.objects:MemCtrl.static_backend_latency:
  archsim.objects:MemCtrl.statistics:
  archsim.objects:MemCtrl.trace_points:
  archsim.objects:MemCtrl.capacity:
  archsim.objects:MemCtrl.peak_bandwidth:
  archsim.objects:MemCtrl.validate:
  archsim.objects:MemCtrl.create: simulation
  archsim.objects:MemSideCache:
  archsim.objects:MemSideCache.size:
  archsim.objects:MemSideCache.assoc:
  archsim.objects:MemSideCache.line_size:
  archsim.objects:MemSideCache.partitions:
  archsim.objects:MemSideCache.clock:
  archsim.objects:MemSideCache.tag_latency:
  archsim.objects:MemSideCache.data_latency:
  archsim.objects:MemSideCache.write_latency:
  archsim.objects:MemSideCache.response_latency:
  archsim.objects:MemSideCache.lookup_interval:
  archsim.objects:MemSideCache.mshrs:
  archsim.objects:MemSideCache.write_buffers:
  archsim.objects:MemSideCache.fetch_on_full_write:
  archsim.objects:MemSideCache.replacement_policy:
  archsim.objects:MemSideCache.prefetcher:
  archsim.objects:MemSideCache.cpu_side:
  archsim.objects:MemSideCache.mem_side:
  archsim.objects:MemSideCache.cold_state:
  archsim.objects:MemSideCache.statistics:
  archsim.objects:MemSideCache.trace_points:
  archsim.objects:MemSideCache.sets:
  archsim.objects:MemSideCache.validate:
  archsim.objects:MemSideCache.create: simulation
  archsim.objects:MemSideCache.init:
  archsim.objects:MemSideCache.lookahead:
  archsim.objects:MemSideCache.start_cold: added
  archsim.objects:MessageNetwork:
  archsim.objects:MessageNetwork.topology:
  archsim.objects:MessageNetwork.endpoints:
  archsim.objects:MessageNetwork.statistics:
  archsim.objects:MessageNetwork.trace_points:
  archsim.objects:MessageNetwork.derived_structure:
  archsim.objects:MessageNetwork.create: simulation
  archsim.objects:Multicore:
  archsim.objects:Multicore.clock:
  archsim.objects:Multicore.cores:
  archsim.objects:Multicore.last_levels:
  archsim.objects:Multicore.threads_per_core:
  archsim.objects:Multicore.issue_width:
  archsim.objects:Multicore.mshrs:
  archsim.objects:Multicore.window:
  archsim.objects:Multicore.l1_latency:
  archsim.objects:Multicore.l2_latency:
  archsim.objects:Multicore.llc_latency:
  archsim.objects:Multicore.snoop_latency:
  archsim.objects:Multicore.atomic_latency:
  archsim.objects:Multicore.time_slice:
  archsim.objects:Multicore.switch_time:
  archsim.objects:Multicore.steal_time:
  archsim.objects:Multicore.costs:
  archsim.objects:Multicore.net_ports:
  archsim.objects:Multicore.mem_side:
  archsim.objects:Multicore.statistics:
  archsim.objects:Multicore.trace_points:
  archsim.objects:Multicore.validate:
  archsim.objects:Multicore.socket_capacity:
  archsim.objects:Multicore.charges_transfers:
  archsim.objects:Multicore.engine:
  archsim.objects:Multicore.create: simulation
  archsim.objects:Multicore.init:
  archsim.objects:Multicore.read_counters:
  archsim.objects:Nodelet:
  archsim.objects:Nodelet.clock:
  archsim.objects:Nodelet.cores:
  archsim.objects:Nodelet.threads_per_core:
  archsim.objects:Nodelet.pipeline_depth:
  archsim.objects:Nodelet.time_slice:
  archsim.objects:Nodelet.context_interval:
  archsim.objects:Nodelet.register_interval:
  archsim.objects:Nodelet.max_posted:
  archsim.objects:Nodelet.interleave:
  archsim.objects:Nodelet.costs:
  archsim.objects:Nodelet.net_port:
  archsim.objects:Nodelet.mem_side:
  archsim.objects:Nodelet.statistics:
  archsim.objects:Nodelet.trace_points:
  archsim.objects:Nodelet.validate:
  archsim.objects:Nodelet.number:
  archsim.objects:Nodelet.check_neighbours: places
  archsim.objects:Nodelet.capacity:
  archsim.objects:Nodelet.slots:
  archsim.objects:Nodelet.charges_transfers:
  archsim.objects:Nodelet.has_cache:
  archsim.objects:Nodelet.create: simulation
  archsim.objects:Nodelet.init:
  archsim.objects:Nodelet.launch: thread
  archsim.objects:NodeletHost:
  archsim.objects:NodeletHost.worker:
  archsim.objects:NodeletHost.nic_bandwidth:
  archsim.objects:NodeletHost.sum_rate:
  archsim.objects:NodeletHost.chunk:
  archsim.objects:NodeletHost.buffers:
  archsim.objects:NodeletHost.crossbar:
  archsim.objects:NodeletHost.dma:
  archsim.objects:NodeletHost.program:
  archsim.objects:NodeletHost.plug_in: nodelets
  archsim.objects:NodeletHost.nodelets:
  archsim.objects:NodeletHost.validate:
  archsim.objects:NodeletHost.outline:
  archsim.objects:Parent:
  archsim.objects:PingPong:
  archsim.objects:PingPong.threads:
  archsim.objects:PingPong.trips:
  archsim.objects:PingPong.load: memory
  archsim.objects:PingPong.is_right:
  archsim.objects:Pipeline:
  archsim.objects:Pipeline.schedule:
  archsim.objects:Pipeline.microbatches:
  archsim.objects:Pipeline.stashing:
  archsim.objects:Pipeline.replicas:
  archsim.objects:Pipeline.profile_stages:
  archsim.objects:Pipeline.max_cuts:
  archsim.objects:Pipeline.try_plans:
  archsim.objects:Pipeline.statistics:
  archsim.objects:Pipeline.plan:
  archsim.objects:Pipeline.validate:
  archsim.objects:Pipeline.build: layout
  archsim.objects:Pipeline.charted:
  archsim.objects:Pipeline.usage:
  archsim.objects:Pipeline.summary: values
  archsim.objects:Pipeline.describe_throughput: rate values
  archsim.objects:ProgramTrace:
  archsim.objects:ProgramTrace.trace:
  archsim.objects:ProgramTrace.validate:
  archsim.objects:ProgramTrace.make_interpreter: memory
  archsim.objects:ProgramTrace.damaged: offset
  archsim.objects:ProgramTrace.ran_out:
  archsim.objects:ProgramTrace.progress:
  archsim.objects:ProgramTrace.summary: values
  archsim.objects:ProgramWorkload:
  archsim.objects:ProgramWorkload.abstract:
  archsim.objects:ProgramWorkload.state:
  archsim.objects:ProgramWorkload.max_threads:
  archsim.objects:ProgramWorkload.trace_out:
  archsim.objects:ProgramWorkload.statistics:
  archsim.objects:ProgramWorkload.load: memory
  archsim.objects:ProgramWorkload.notified: value
  archsim.objects:ProgramWorkload.finished:
  archsim.objects:ProgramWorkload.result:
  archsim.objects:ProgramWorkload.phase_names:
  archsim.objects:ProgramWorkload.knows_transfers:
  archsim.objects:ProgramWorkload.has_caches:
  archsim.objects:ProgramWorkload.process:
  archsim.objects:ProgramWorkload.create: simulation
  archsim.objects:ProgramWorkload.make_interpreter: memory
  archsim.objects:ProgramWorkload.startup:
  archsim.objects:ProgramWorkload.restored:
  archsim.objects:ProgramWorkload.main_ended: bits
  archsim.objects:ProgramWorkload.end_now:
  archsim.objects:ProgramWorkload.finish_files:
  archsim.objects:ProgramWorkload.state_arrays:
  archsim.objects:ProgramWorkload.derived_structure:
  archsim.objects:ProgramWorkload.thread_name: row
  archsim.objects:ProgramWorkload.phase: row
  archsim.objects:ProgramWorkload.operation: row
  archsim.objects:ProgramWorkload.waiting_for:
  archsim.objects:PythonModel:
  archsim.objects:PythonModel.abstract:
  archsim.objects:PythonModel.state:
  archsim.objects:PythonModel.on_request: wire packet
  archsim.objects:PythonModel.on_response: wire packet done
  archsim.objects:PythonModel.on_retry: wire
  archsim.objects:PythonModel.now:
  archsim.objects:PythonModel.ticks: seconds
  archsim.objects:PythonModel.schedule: tick method priority
  archsim.objects:PythonModel.request: port packet
  archsim.objects:PythonModel.respond: port packet done
  archsim.objects:PythonModel.retry: port
  archsim.objects:PythonModel.count: name amount row
  archsim.objects:PythonModel.debug: message
  archsim.objects:PythonModel.create: simulation
  archsim.objects:PythonModel.read_counters:
  archsim.objects:PythonModel.reset_counters:
  archsim.objects:Recsys:
  archsim.objects:Recsys.embedding_size:
  archsim.objects:Recsys.tables:
  archsim.objects:Recsys.dimension:
  archsim.objects:Recsys.layers:
  archsim.objects:Recsys.batch:
  archsim.objects:Recsys.skew:
  archsim.objects:Recsys.tier:
  archsim.objects:Recsys.block_size:
  archsim.objects:Recsys.workers:
  archsim.objects:Recsys.consistency:
  archsim.objects:Recsys.concurrent:
  archsim.objects:Recsys.algorithm:
  archsim.objects:Recsys.iterations:
  archsim.objects:Recsys.statistics:
  archsim.objects:Recsys.validate:
  archsim.objects:Recsys.build: layout
  archsim.objects:Recsys.summary: values
  archsim.objects:Root:
  archsim.objects:Root.seed:
  archsim.objects:Root.tick:
  archsim.objects:Root.newest:
  archsim.objects:Root.__init__:
  archsim.objects:Root.validate:
  archsim.objects:SimObject:
  archsim.objects:SimObject.statistics:
  archsim.objects:SimObject.trace_points:
  archsim.objects:SimObject.state:
  archsim.objects:SimObject.abstract:
  archsim.objects:SimObject.parameter_only:
  archsim.objects:SimObject.cold_state:
  archsim.objects:SimObject.__init__:
  archsim.objects:SimObject.validate:
  archsim.objects:SimObject.create: simulation
  archsim.objects:SimObject.init:
  archsim.objects:SimObject.startup:
  archsim.objects:SimObject.simulation:
  archsim.objects:SimObject.state_arrays:
  archsim.objects:SimObject.derived_structure:
  archsim.objects:SimObject.start_cold: added
  archsim.objects:SimObject.restored:
  archsim.objects:SimObject.waiting_for:
  archsim.objects:SimObject.declared_statistics:
  archsim.objects:SimObject.read_counters:
  archsim.objects:SimObject.reset_counters:
  archsim.objects:SimObject.finish_files:
  archsim.objects:SimObject.write_results: folder
  archsim.objects:SimObject.path:
  archsim.objects:SimObject.ancestors:
  archsim.objects:SimObject.children:
  archsim.objects:SimObject.descendants:
  archsim.objects:SimObject.ports:
  archsim.objects:SimObject.member_names:
  archsim.objects:SimObject.flag_owners:
  archsim.objects:SimObject.clone:
  archsim.objects:SimObject.coerce:
  archsim.objects:SimpleMemory:
  archsim.objects:SimpleMemory.size:
  archsim.objects:SimpleMemory.latency:
  archsim.objects:SimpleMemory.bandwidth:
  archsim.objects:SimpleMemory.read_interval:
  archsim.objects:SimpleMemory.write_interval:
  archsim.objects:SimpleMemory.write_latency:
  archsim.objects:SimpleMemory.statistics:
  archsim.objects:SimpleMemory.trace_points:
  archsim.objects:SimpleMemory.capacity:
  archsim.objects:SimpleMemory.peak_bandwidth:
  archsim.objects:SimpleMemory.create: simulation
  archsim.objects:Spmv:
  archsim.objects:Spmv.grid:
  archsim.objects:Spmv.layout:
  archsim.objects:Spmv.grain:
  archsim.objects:Spmv.load: memory
  archsim.objects:Spmv.is_right:
  archsim.objects:Star:
  archsim.objects:Star.build: endpoints
  archsim.objects:Star.reducing_switch:
  archsim.objects:Stream:
  archsim.objects:Stream.spawn:
  archsim.objects:Stream.elements:
  archsim.objects:Stream.load: memory
  archsim.objects:Stream.is_right:
  archsim.objects:Svm:
  archsim.objects:Svm.state:
  archsim.objects:Svm.statistics:
  archsim.objects:Svm.load: memory
  archsim.objects:Svm.init:
  archsim.objects:Svm.weights:
  archsim.objects:Svm.objective:
  archsim.objects:Svm.around_target:
  archsim.objects:Svm.notified: value
  archsim.objects:Svm.finished:
  archsim.objects:Svm.read_counters:
  archsim.objects:Svm.reset_counters:
  archsim.objects:Svm.progress:
  archsim.objects:Svm.log: start
  archsim.objects:Svm.write_results: folder
  archsim.objects:Svm.summary: values
  archsim.objects:Svm.own_limit: values
  archsim.objects:System:
  archsim.objects:System.clock:
  archsim.objects:System.workload:
  archsim.objects:Topology:
  archsim.objects:Topology.abstract:
  archsim.objects:Topology.parameter_only:
  archsim.objects:Topology.build: endpoints
  archsim.objects:Topology.build_with_storage: hosts bandwidth
  archsim.objects:Topology.rail_count:
  archsim.objects:Topology.plane_count:
  archsim.objects:Topology.reducing_switch:
  archsim.objects:Topology.coerce:
  archsim.objects:Torus:
  archsim.objects:Torus.dimensions:
  archsim.objects:Torus.build: endpoints
  archsim.objects:TracePlayer:
  archsim.objects:TracePlayer.parameter_only:
  archsim.objects:TracePlayer.trace:
  archsim.objects:TracePlayer.format:
  archsim.objects:TracePlayer.outstanding:
  archsim.objects:TracePlayer.timed:
  archsim.objects:TracePlayer.trace_clock:
  archsim.objects:TracePlayer.request_size:
  archsim.objects:TracePlayer.fetches:
  archsim.objects:TracePlayer.warmup:
  archsim.objects:TracePlayer.requests:
  archsim.objects:TracePlayer.pattern:
  archsim.objects:TracePlayer.span:
  archsim.objects:TracePlayer.write_share:
  archsim.objects:TracePlayer.port:
  archsim.objects:TracePlayer.statistics:
  archsim.objects:TracePlayer.trace_points:
  archsim.objects:TracePlayer.validate:
  archsim.objects:TracePlayer.create: simulation
  archsim.objects:TracePlayer.startup:
  archsim.objects:TracePlayer.warmed_up:
  archsim.objects:TracePlayer.ended: requests
  archsim.objects:TracePlayer.too_late: request
  archsim.objects:TracePlayer.progress:
  archsim.objects:TracePlayer.waiting_for:
  archsim.objects:TracePlayer.summary: values
  archsim.objects:TracePlayer.own_limit: values
  archsim.objects:Transport:
  archsim.objects:Transport.parameter_only:
  archsim.objects:Transport.transport:
  archsim.objects:Transport.gpudirect:
  archsim.objects:Transport.shared_memory:
  archsim.objects:Transport.stripes:
  archsim.objects:Transport.link_efficiency:
  archsim.objects:Transport.message_overhead:
  archsim.objects:Transport.short_limit:
  archsim.objects:Transport.rendezvous:
  archsim.objects:Transport.pinning:
  archsim.objects:Transport.pin_bandwidth:
  archsim.objects:Transport.tcp_overhead:
  archsim.objects:Transport.tcp_bandwidth:
  archsim.objects:Transport.overhead: size
  archsim.objects:Workload:
  archsim.objects:Workload.abstract:
  archsim.objects:Workload.parameter_only:
  archsim.objects:Workload.serves_another:
  archsim.objects:Workload.usual_machine:
  archsim.objects:Workload.progress:
  archsim.objects:Workload.log: start
  archsim.objects:Workload.summary: values
  archsim.objects:Workload.own_limit: values
  archsim.objects:ReplacementPolicy:
  archsim.objects:ReplacementPolicy.abstract:
  archsim.objects:ReplacementPolicy.suffix:
  archsim.objects:ReplacementPolicy.create: simulation
  archsim.objects:FIFORP:
  archsim.objects:FIFORP.create:
  archsim.objects:LRURP:
  archsim.objects:LRURP.create:
  archsim.objects:RandomRP:
  archsim.objects:RandomRP.create:
  archsim.objects:SRRIPRP:
  archsim.objects:SRRIPRP.num_bits:
  archsim.objects:SRRIPRP.create:
  archsim.objects:TreePLRURP:
  archsim.objects:TreePLRURP.create:
  archsim.objects:Prefetcher:
  archsim.objects:Prefetcher.abstract:
  archsim.objects:Prefetcher.suffix:
  archsim.objects:Prefetcher.degree:
  archsim.objects:Prefetcher.queue_size:
  archsim.objects:Prefetcher.statistics:
  archsim.objects:Prefetcher.create: simulation
  archsim.objects:StridePrefetcher:
  archsim.objects:StridePrefetcher.degree:
  archsim.objects:StridePrefetcher.confidence:
  archsim.objects:StridePrefetcher.table_entries:
  archsim.objects:StridePrefetcher.streams:
  archsim.objects:StridePrefetcher.window:
  archsim.objects:StridePrefetcher.create:
  archsim.objects:IndirectPrefetcher:
  archsim.objects:IndirectPrefetcher.distance:
  archsim.objects:IndirectPrefetcher.patterns:
  archsim.objects:IndirectPrefetcher.statistics:
  archsim.objects:IndirectPrefetcher.create:
  archsim.objects:NextLinePrefetcher:
  archsim.objects:NextLinePrefetcher.create:
  archsim.objects:StreamPrefetcher:
  archsim.objects:StreamPrefetcher.degree:
  archsim.objects:StreamPrefetcher.pages:
  archsim.objects:StreamPrefetcher.create:
  archsim.objects:TaggedPrefetcher:
  archsim.objects:TaggedPrefetcher.create:
  archsim.params:Distribution:
  archsim.params:Distribution.lines: window
  archsim.params:Distribution.__init__: name description unit
  archsim.params:Formula:
  archsim.params:Formula.lines: window
  archsim.params:Formula.__init__: name description unit compute
  archsim.params:Param:
  archsim.params:Parent:
  archsim.params:RequestPort:
  archsim.params:RequestPort.role:
  archsim.params:RequestPort.peer_role:
  archsim.params:ResponsePort:
  archsim.params:ResponsePort.role:
  archsim.params:ResponsePort.peer_role:
  archsim.params:Scalar:
  archsim.params:Scalar.total:
  archsim.params:Scalar.lines: window
  archsim.params:Scalar.__init__: name description unit total
  archsim.params:Utilization:
  archsim.params:Utilization.fills_when_others_do:
  archsim.params:Utilization.__init__: name description unit compute resource fills_when_others_do
  archsim.params:Vector:
  archsim.params:Vector.total:
  archsim.params:Vector.lines: window
  archsim.params:Vector.__init__: name description unit labels total
  archsim.params:VectorParam:
  archsim.params:VectorRequestPort:
  archsim.params:VectorRequestPort.vector:
  archsim.params:VectorResponsePort:
  archsim.params:VectorResponsePort.vector:
  archsim.params:ratio: part whole
  archsim.plugin:DRAM_BYTES:
  archsim.plugin:TRANSFERS:
  archsim.plugin:Command:
  archsim.plugin:Command.READ:
  archsim.plugin:Command.WRITE:
  archsim.plugin:Command.ATOMIC:
  archsim.plugin:Command.FLUSH:
  archsim.plugin:Component:
  archsim.plugin:Component.bind:
  archsim.plugin:Component.set_tracer:
  archsim.plugin:Component.read_counters:
  archsim.plugin:Component.reset_counters:
  archsim.plugin:Component.queue:
  archsim.plugin:Component.handlers:
  archsim.plugin:Component.state:
  archsim.plugin:Component.counters:
  archsim.plugin:ConfigError:
  archsim.plugin:Machine:
  archsim.plugin:Machine.abstract:
  archsim.plugin:Machine.parameter_only:
  archsim.plugin:Machine.build:
  archsim.plugin:Machine.running: workload
  archsim.plugin:MemoryObject:
  archsim.plugin:MemoryObject.abstract:
  archsim.plugin:MemoryObject.port:
  archsim.plugin:MemoryObject.capacity:
  archsim.plugin:MemoryObject.peak_bandwidth:
  archsim.plugin:Outcome:
  archsim.plugin:Outcome.HIT:
  archsim.plugin:Outcome.MISS:
  archsim.plugin:Outcome.JOINED:
  archsim.plugin:Outcome.FIRST_USE:
  archsim.plugin:Packet:
  archsim.plugin:Packet.address:
  archsim.plugin:Packet.size:
  archsim.plugin:Packet.command:
  archsim.plugin:Packet.tag:
  archsim.plugin:Packet.data:
  archsim.plugin:Packet.hold:
  archsim.plugin:Packet.destination:
  archsim.plugin:Packet.pc:
  archsim.plugin:Packet.thread:
  archsim.plugin:Prefetcher:
  archsim.plugin:Prefetcher.abstract:
  archsim.plugin:Prefetcher.suffix:
  archsim.plugin:Prefetcher.degree:
  archsim.plugin:Prefetcher.queue_size:
  archsim.plugin:Prefetcher.statistics:
  archsim.plugin:Prefetcher.create: simulation
  archsim.plugin:PythonModel:
  archsim.plugin:PythonModel.abstract:
  archsim.plugin:PythonModel.state:
  archsim.plugin:PythonModel.on_request: wire packet
  archsim.plugin:PythonModel.on_response: wire packet done
  archsim.plugin:PythonModel.on_retry: wire
  archsim.plugin:PythonModel.now:
  archsim.plugin:PythonModel.ticks: seconds
  archsim.plugin:PythonModel.schedule: tick method priority
  archsim.plugin:PythonModel.request: port packet
  archsim.plugin:PythonModel.respond: port packet done
  archsim.plugin:PythonModel.retry: port
  archsim.plugin:PythonModel.count: name amount row
  archsim.plugin:PythonModel.debug: message
  archsim.plugin:PythonModel.create: simulation
  archsim.plugin:PythonModel.read_counters:
  archsim.plugin:PythonModel.reset_counters:
  archsim.plugin:ReplacementPolicy:
  archsim.plugin:ReplacementPolicy.abstract:
  archsim.plugin:ReplacementPolicy.suffix:
  archsim.plugin:ReplacementPolicy.create: simulation
  archsim.plugin:Simulation:
  archsim.plugin:Simulation.__init__: seed tick
  archsim.plugin:Simulation.now:
  archsim.plugin:Simulation.ticks: seconds
  archsim.plugin:Simulation.rate: seconds_per_unit
  archsim.plugin:Simulation.stream: name
  archsim.plugin:Simulation.begin: activity
  archsim.plugin:Simulation.end: activity
  archsim.plugin:Simulation.at: tick action last
  archsim.plugin:Simulation.invalidate: reason
  archsim.plugin:Simulation.require_usable:
  archsim.plugin:Simulation.simulate: ticks
  archsim.plugin:TracePoint:
  archsim.plugin:TracePoint.flag:
  archsim.plugin:TracePoint.description:
  archsim.plugin:TracePoint.message:
  archsim.plugin:TracePoint.span:
  archsim.plugin:Wire:
  archsim.plugin:Wire.port:
  archsim.plugin:Wire.position:
  archsim.plugin:extensions: sources shared_utility
  archsim.testing:assert_matches_golden: run golden rtol ignore
  archsim.program:Array:
  archsim.program:Array.__init__:
  archsim.program:Kernel:
  archsim.program:Kernel.__init__: function
  archsim.program:Launch:
  archsim.program:Launch.__init__:
  archsim.program:Launch.at: place
  archsim.program:Memory:
  archsim.program:Memory.__init__: capacities owner
  archsim.program:Memory.places:
  archsim.program:Memory.local: values place
  archsim.program:Memory.striped: values places
  archsim.program:Memory.blocked: values places block
  archsim.program:Memory.replicated: values places
  archsim.program:Memory.like: values places block replicated
  archsim.program:ProgramWorkload:
  archsim.program:ProgramWorkload.abstract:
  archsim.program:ProgramWorkload.state:
  archsim.program:ProgramWorkload.max_threads:
  archsim.program:ProgramWorkload.trace_out:
  archsim.program:ProgramWorkload.statistics:
  archsim.program:ProgramWorkload.load: memory
  archsim.program:ProgramWorkload.notified: value
  archsim.program:ProgramWorkload.finished:
  archsim.program:ProgramWorkload.result:
  archsim.program:ProgramWorkload.phase_names:
  archsim.program:ProgramWorkload.knows_transfers:
  archsim.program:ProgramWorkload.has_caches:
  archsim.program:ProgramWorkload.process:
  archsim.program:ProgramWorkload.create: simulation
  archsim.program:ProgramWorkload.make_interpreter: memory
  archsim.program:ProgramWorkload.startup:
  archsim.program:ProgramWorkload.restored:
  archsim.program:ProgramWorkload.main_ended: bits
  archsim.program:ProgramWorkload.end_now:
  archsim.program:ProgramWorkload.finish_files:
  archsim.program:ProgramWorkload.state_arrays:
  archsim.program:ProgramWorkload.derived_structure:
  archsim.program:ProgramWorkload.thread_name: row
  archsim.program:ProgramWorkload.phase: row
  archsim.program:ProgramWorkload.operation: row
  archsim.program:ProgramWorkload.waiting_for:
  archsim.program:SimArray:
  archsim.program:SimArray.__init__: values places block base
  archsim.program:SimArray.values:
  archsim.program:SimArray.replicated:
  archsim.program:barrier:
  archsim.program:clock:
  archsim.program:compare_and_swap:
  archsim.program:fence:
  archsim.program:fetch_add:
  archsim.program:flush:
  archsim.program:here:
  archsim.program:kernel: function
  archsim.program:lock:
  archsim.program:lowest_bit:
  archsim.program:notify:
  archsim.program:phase:
  archsim.program:places:
  archsim.program:random:
  archsim.program:randrange:
  archsim.program:remote_add:
  archsim.program:remote_and:
  archsim.program:remote_max:
  archsim.program:remote_min:
  archsim.program:remote_or:
  archsim.program:remote_xor:
  archsim.program:spawn:
  archsim.program:spawn_at:
  archsim.program:swap:
  archsim.program:sync:
  archsim.program:unlock:
  archsim.cluster:STORAGE:
  archsim.cluster:GraphWorkload:
  archsim.cluster:GraphWorkload.abstract:
  archsim.cluster:GraphWorkload.state:
  archsim.cluster:GraphWorkload.needs_storage:
  archsim.cluster:GraphWorkload.trace_out:
  archsim.cluster:GraphWorkload.stragglers:
  archsim.cluster:GraphWorkload.slowdown:
  archsim.cluster:GraphWorkload.symmetry:
  archsim.cluster:GraphWorkload.background:
  archsim.cluster:GraphWorkload.statistics:
  archsim.cluster:GraphWorkload.trace_points:
  archsim.cluster:GraphWorkload.build: layout
  archsim.cluster:GraphWorkload.make_tasks:
  archsim.cluster:GraphWorkload.cluster:
  archsim.cluster:GraphWorkload.layout:
  archsim.cluster:GraphWorkload.tasks:
  archsim.cluster:GraphWorkload.pace:
  archsim.cluster:GraphWorkload.pace_of: measure
  archsim.cluster:GraphWorkload.task_log:
  archsim.cluster:GraphWorkload.charted:
  archsim.cluster:GraphWorkload.write_results: folder
  archsim.cluster:GraphWorkload.iteration_time:
  archsim.cluster:GraphWorkload.create: simulation
  archsim.cluster:GraphWorkload.init:
  archsim.cluster:GraphWorkload.startup:
  archsim.cluster:GraphWorkload.restored:
  archsim.cluster:GraphWorkload.rehearse: graph
  archsim.cluster:GraphWorkload.state_arrays:
  archsim.cluster:GraphWorkload.derived_structure:
  archsim.cluster:GraphWorkload.progress:
  archsim.cluster:GraphWorkload.waiting_for:
  archsim.cluster:GraphWorkload.own_limit: values
  archsim.cluster:GraphWorkload.summary: values
  archsim.cluster:GraphWorkload.describe_throughput: rate values
  archsim.cluster:GraphWorkload.refuse_unless: applies cause
  archsim.cluster:Layout:
  archsim.cluster:Layout.__init__: hosts network transport
  archsim.cluster:Layout.host: number
  archsim.cluster:Layout.of_hosts: parameter
  archsim.cluster:Layout.host_bandwidth:
  archsim.cluster:Layout.has_one_link_a_nic:
  archsim.cluster:Layout.lacks: devices
  archsim.cluster:Layout.locate: devices
  archsim.cluster:TaskGraph:
  archsim.cluster:TaskGraph.__init__: iterations
  archsim.cluster:TaskGraph.compute: device time flops size
  archsim.cluster:TaskGraph.sum: cpu size
  archsim.cluster:TaskGraph.update: cpu size
  archsim.cluster:TaskGraph.delay: time
  archsim.cluster:TaskGraph.transfer: source target size weight latency efficiency
  archsim.cluster:TaskGraph.send: source target size tag weight
  archsim.cluster:TaskGraph.receive: target source tag
  archsim.cluster:TaskGraph.collective: op group size algorithm alone
  archsim.cluster:TaskGraph.lanes: shape
  archsim.cluster:TaskGraph.buffers: shape alternate
  archsim.cluster:TaskGraph.use: tasks how buffer start words
  archsim.cluster:TaskGraph.sizes_of: tasks
  archsim.cluster:TaskGraph.wait: tasks on lag
  archsim.cluster:TaskGraph.follow: tasks on lag
  archsim.cluster:TaskGraph.wait_for_all: tasks on
  archsim.cluster:TaskGraph.wait_by: tasks on scale offset divisor each
  archsim.cluster:TaskGraph.measure: marks warmup cooldown firings samples
  archsim.cluster:TaskGraph.watch: tasks
  archsim.cluster:TaskGraph.finish: last_device
  archsim.cluster:Use:
  archsim.cluster:Use.READS:
  archsim.cluster:Use.WRITES:
  archsim.cluster:Use.ADDS:
  archsim.cluster:Use.CLEARS:
  archsim.cluster:Use.MAKES:
  archsim.cluster:Use.CHECKS:
  archsim.cluster:Use.SPENDS:
  archsim.cluster:Use.HOLDS:
  archsim.cluster:cpu_node: number
  archsim.cluster:disk_of: number
  archsim.cluster:gpu: number
  archsim.cluster:host_of: number
  archsim.stats:dump:
  archsim.stats:periodic_dump: ticks
  archsim.stats:read_stats: path
  archsim.stats:reset:
  archsim.stats:values:
  archsim.report.drawing:save: chart dpi
  archsim.report.charts:Series:
  archsim.report.charts:Series.look:
  archsim.report.charts:Series.colour:
  archsim.report.charts:Series.ranges:
  archsim.report.charts:Series.__init__: label x y look colour ranges
  archsim.report.charts:Axis:
  archsim.report.charts:Axis.label:
  archsim.report.charts:Axis.log:
  archsim.report.charts:Axis.ticks:
  archsim.report.charts:Axis.limits:
  archsim.report.charts:Axis.__init__: label log ticks limits
  archsim.report.charts:Lines:
  archsim.report.charts:Lines.title:
  archsim.report.charts:Lines.level:
  archsim.report.charts:Lines.__init__: series x y title level
  archsim.report.charts:Bars:
  archsim.report.charts:Bars.title:
  archsim.report.charts:Bars.stacked:
  archsim.report.charts:Bars.number:
  archsim.report.charts:Bars.__init__: names parts x title stacked number
  archsim.report.charts:HeatMap:
  archsim.report.charts:HeatMap.title:
  archsim.report.charts:HeatMap.__init__: cells rows columns unit title
  archsim.report.charts:Gantt:
  archsim.report.charts:Gantt.title:
  archsim.report.charts:Gantt.__init__: tracks x title
  archsim.report.charts:Box:
  archsim.report.charts:Box.inner:
  archsim.report.charts:Box.repeated:
  archsim.report.charts:Box.__init__: name lines inner repeated
  archsim.report.charts:Diagram:
  archsim.report.charts:Diagram.__init__: columns wires
  archsim.report.charts:Chart:
  archsim.report.charts:Chart.size:
  archsim.report.charts:Chart.columns:
  archsim.report.charts:Chart.share_y:
  archsim.report.charts:Chart.legend_title:
  archsim.report.charts:Chart.__init__: panels size columns share_y legend_title
flags:
  ? ''
  : --debug-end --debug-file --debug-flags --debug-help --debug-start --help --outdir --quiet --version -d -h -q
  diff: --help --ignore --rtol -h
  list: --help --markdown -h
  report: --help --stat -h
  sweep: --help --jobs --outdir --quiet --repeats --scheduler --vary -d -h -q
  fit: --free --help --leave-out --machine --output --steps -h -o
  trace info: --format --help --request-size --trace-clock -h
  trace convert: --format --help --request-size --to --trace-clock -h
  replay.py: --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --checkpoint-at --checkpoint-dir
    --clock --fetches --format --help --machine --max-tick --mem-type --monitor --no-caches --no-fetches --no-timed --outstanding
    --param --pattern --prefetcher --replacement-policy --request-size --requests --restore --seed --span --stats-period
    --timed --timeline --timeline-spans --timeline-start --trace-clock --warmup --write-share -P -h
  se.py --machine xeon: --algorithm --batch --bits --cache-size --changes --channels --checkpoint-at --checkpoint-dir
    --clock --clusters --cores --cores-per-socket --dataset --decay --epochs --evaluations --features --help --loop --loss
    --machine --max-threads --max-tick --mem-type --model-placement --no-track-objective --non-zeros --param --prefetcher
    --restore --sample-placement --samples --seed --stats-period --step --target-objective --tau0 --tau1 --test --threads
    --threads-per-core --threshold --timeline --timeline-spans --timeline-start --token --token-threads --trace-out --track-objective
    --weight-limit --workload --zipf -P -h
  se.py --workload data-parallel: --algorithm --background --bandwidth --batch --bucket-size --cache-assoc --cache-partitions
    --cache-size --cacheline-size --caches --channels --checkpoint-at --checkpoint-dir --clock --consistency --cores --cpu-nodes
    --detection-time --fail-at --fail-server --help --iterations --latency --machine --max-nodelets --max-tick --mem-type
    --model --model-size --monitor --no-caches --no-overlap --no-priority --no-replicate --no-symmetry --nodelets --overlap
    --param --partition-size --partitions --precision --prefetcher --priority --profile --replacement-policy --replicate
    --resize-at --restore --seed --servers --slowdown --staleness --stats-period --stragglers --sum-rate --symmetry --sync
    --timeline --timeline-spans --timeline-start --trace-out --workload -P -h
  cluster.py --machine fat-tree: --algorithm --background --bandwidth --checkpoint-at --checkpoint-dir --cpu-bandwidth
    --cpu-flops --cpu-nodes --devices --disk-bandwidth --disk-size --disks --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory
    --gpudirect --gpus-per-node --groups --help --iterations --latency --leaf-size --link-efficiency --machine --max-tick
    --memory-bandwidth --memory-size --message-overhead --nic-bandwidth --nics --no-gpudirect --no-nvlink --no-planes
    --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth --op --param --pcie-bandwidth --pcie-switches
    --pin-bandwidth --pinning --planes --rails --rendezvous --restore --routing --seed --shared-memory --short-limit --size
    --skew --slowdown --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --taper --tcp-bandwidth
    --tcp-overhead --timeline --timeline-spans --timeline-start --trace-out --transport --update-rate --uplink-bandwidth
    --workload -P -h
  cluster.py --machine torus: --algorithm --background --bandwidth --checkpoint-at --checkpoint-dir --cpu-bandwidth --cpu-flops
    --cpu-nodes --devices --dimensions --disk-bandwidth --disk-size --disks --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory
    --gpudirect --gpus-per-node --groups --help --iterations --latency --link-efficiency --machine --max-tick --memory-bandwidth
    --memory-size --message-overhead --nic-bandwidth --nics --no-gpudirect --no-nvlink --no-shared-memory --no-symmetry
    --nodes --nvlink --nvlink-bandwidth --op --param --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --rendezvous
    --restore --seed --shared-memory --short-limit --size --skew --slowdown --stats-period --storage-bandwidth --stragglers
    --stripes --sum-rate --symmetry --tcp-bandwidth --tcp-overhead --timeline --timeline-spans --timeline-start --trace-out
    --transport --update-rate --uplink-bandwidth --workload -P -h
  cluster.py --machine dgx-h100: --algorithm --background --bandwidth --checkpoint-at --checkpoint-dir --cpu-bandwidth
    --cpu-flops --cpu-nodes --devices --disk-bandwidth --disk-size --disks --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory
    --gpudirect --gpus-per-node --groups --help --iterations --latency --leaf-size --link-efficiency --machine --max-tick
    --memory-bandwidth --memory-size --message-overhead --nic-bandwidth --nics --no-gpudirect --no-nvlink --no-planes
    --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth --op --param --pcie-bandwidth --pcie-switches
    --pin-bandwidth --pinning --planes --rails --rendezvous --restore --routing --seed --shared-memory --short-limit --size
    --skew --slowdown --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --taper --tcp-bandwidth
    --tcp-overhead --timeline --timeline-spans --timeline-start --trace-out --transport --update-rate --uplink-bandwidth
    --workload -P -h
  cluster.py --workload chakra: --background --bandwidth --checkpoint-at --checkpoint-dir --cpu-bandwidth --cpu-flops
    --cpu-nodes --disk-bandwidth --disk-size --disks --extras --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory --gpudirect
    --gpus-per-node --help --latency --link-efficiency --machine --max-tick --memory-bandwidth --memory-size --message-overhead
    --nic-bandwidth --nics --no-extras --no-gpudirect --no-nvlink --no-roofline --no-shared-memory --no-symmetry --nodes
    --nvlink --nvlink-bandwidth --param --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --rendezvous --restore
    --roofline --seed --shared-memory --short-limit --slowdown --stats-period --storage-bandwidth --stragglers --stripes
    --sum-rate --symmetry --tcp-bandwidth --tcp-overhead --timeline --timeline-spans --timeline-start --trace --trace-out
    --transport --update-rate --uplink-bandwidth --workload -P -h
  se.py --workload chase: --block --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --channels --checkpoint-at
    --checkpoint-dir --clock --cores --elements --help --machine --max-nodelets --max-threads --max-tick --mem-type --monitor
    --no-caches --nodelets --param --prefetcher --replacement-policy --restore --seed --stats-period --threads --timeline
    --timeline-spans --timeline-start --trace-out --workload -P -h
  cluster.py --workload collective: --algorithm --background --bandwidth --checkpoint-at --checkpoint-dir --cpu-bandwidth
    --cpu-flops --cpu-nodes --devices --disk-bandwidth --disk-size --disks --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory
    --gpudirect --gpus-per-node --groups --help --iterations --latency --link-efficiency --machine --max-tick --memory-bandwidth
    --memory-size --message-overhead --nic-bandwidth --nics --no-gpudirect --no-nvlink --no-shared-memory --no-symmetry
    --nodes --nvlink --nvlink-bandwidth --op --param --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --rendezvous
    --restore --seed --shared-memory --short-limit --size --skew --slowdown --stats-period --storage-bandwidth --stragglers
    --stripes --sum-rate --symmetry --tcp-bandwidth --tcp-overhead --timeline --timeline-spans --timeline-start --trace-out
    --transport --update-rate --uplink-bandwidth --workload -P -h
  se.py --workload covert-channel: --bit-period --bits --cache-assoc --cache-partitions --cache-size --cacheline-size
    --caches --channels --checkpoint-at --checkpoint-dir --clock --cores --help --machine --max-nodelets --max-threads
    --max-tick --max-ways --mem-type --monitor --no-caches --nodelets --noise-threads --param --prefetcher --probe-order
    --replacement-policy --restore --seed --stats-period --stride --technique --timeline --timeline-spans --timeline-start
    --touched-lines --trace-out --workload -P -h
  se.py --workload cuckoo: --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --capacity --channels
    --checkpoint-at --checkpoint-dir --clock --cores --displacements --help --load-factor --lookups --machine --max-nodelets
    --max-threads --max-tick --mem-type --monitor --no-caches --nodelets --param --prefetcher --replacement-policy --restore
    --seed --slots --stats-period --table --threads --timeline --timeline-spans --timeline-start --trace-out --workload
    -P -h
  cluster.py --workload data-parallel: --algorithm --background --bandwidth --batch --bucket-size --checkpoint-at --checkpoint-dir
    --consistency --cpu-bandwidth --cpu-flops --cpu-nodes --detection-time --disk-bandwidth --disk-size --disks --fail-at
    --fail-server --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory --gpudirect --gpus-per-node --help --iterations
    --latency --link-efficiency --machine --max-tick --memory-bandwidth --memory-size --message-overhead --model --model-size
    --nic-bandwidth --nics --no-gpudirect --no-nvlink --no-overlap --no-priority --no-replicate --no-shared-memory --no-symmetry
    --nodes --nvlink --nvlink-bandwidth --overlap --param --partition-size --partitions --pcie-bandwidth --pcie-switches
    --pin-bandwidth --pinning --precision --priority --profile --rendezvous --replicate --resize-at --restore --seed --servers
    --shared-memory --short-limit --slowdown --staleness --stats-period --storage-bandwidth --stragglers --stripes --sum-rate
    --symmetry --sync --tcp-bandwidth --tcp-overhead --timeline --timeline-spans --timeline-start --trace-out --transport
    --update-rate --uplink-bandwidth --workload -P -h
  se.py --workload histogram: --bins --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --channels
    --checkpoint-at --checkpoint-dir --clock --cores --help --machine --max-nodelets --max-threads --max-tick --mem-type
    --monitor --no-caches --nodelets --param --prefetcher --replacement-policy --restore --seed --size --stats-period
    --threads-per-nodelet --timeline --timeline-spans --timeline-start --trace-out --workload -P -h
  cluster.py --workload llm-checkpoint: --all-read --background --bandwidth --batch --campaigns --checkpoint-at --checkpoint-dir
    --cpu-bandwidth --cpu-flops --cpu-nodes --disk-bandwidth --disk-size --disks --drain-every --failure-rate --gpu --gpu-bandwidth
    --gpu-efficiency --gpu-memory --gpudirect --gpus-per-node --heads --help --hidden --interleave --interval --keep --latency
    --layers --leaf-size --link-efficiency --machine --max-tick --memory-bandwidth --memory-size --message-overhead --microbatch
    --mode --nic-bandwidth --nics --no-all-read --no-gpudirect --no-nvlink --no-partner --no-planes --no-rank --no-recompute
    --no-scatter-gather --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth --param --parameters --partner
    --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --pipeline-parallel --planes --price --rails --rank --recompute
    --rendezvous --restart-time --restore --routing --scatter-gather --seed --sequence --shared-memory --sheet-flops --sheet-write-time
    --short-limit --slowdown --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --taper --tcp-bandwidth
    --tcp-overhead --tensor-parallel --timeline --timeline-spans --timeline-start --tokens --trace-out --transport --update-rate
    --uplink-bandwidth --vocabulary --wide-failures --workload -P -h
  cluster.py --workload megatron: --background --bandwidth --batch --checkpoint-at --checkpoint-dir --cpu-bandwidth --cpu-flops
    --cpu-nodes --disk-bandwidth --disk-size --disks --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory --gpudirect --gpus-per-node
    --heads --help --hidden --interleave --latency --layers --link-efficiency --machine --max-tick --memory-bandwidth
    --memory-size --message-overhead --microbatch --nic-bandwidth --nics --no-gpudirect --no-nvlink --no-rank --no-recompute
    --no-scatter-gather --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth --param --parameters --pcie-bandwidth
    --pcie-switches --pin-bandwidth --pinning --pipeline-parallel --rank --recompute --rendezvous --restore --scatter-gather
    --seed --sequence --shared-memory --short-limit --slowdown --stats-period --storage-bandwidth --stragglers --stripes
    --sum-rate --symmetry --tcp-bandwidth --tcp-overhead --tensor-parallel --timeline --timeline-spans --timeline-start
    --trace-out --transport --update-rate --uplink-bandwidth --vocabulary --workload -P -h
  se.py --workload news20-quick: --algorithm --batch --bits --cache-assoc --cache-partitions --cache-size --cacheline-size
    --caches --changes --channels --checkpoint-at --checkpoint-dir --clock --clusters --cores --dataset --decay --epochs
    --evaluations --features --help --loop --loss --machine --max-nodelets --max-threads --max-tick --mem-type --model-placement
    --monitor --no-caches --no-track-objective --nodelets --non-zeros --param --prefetcher --replacement-policy --restore
    --sample-placement --samples --seed --stats-period --step --target-objective --tau0 --tau1 --test --threads --threshold
    --timeline --timeline-spans --timeline-start --token --token-threads --trace-out --track-objective --weight-limit
    --workload --zipf -P -h
  se.py --workload pingpong: --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --channels --checkpoint-at
    --checkpoint-dir --clock --cores --help --machine --max-nodelets --max-threads --max-tick --mem-type --monitor --no-caches
    --nodelets --param --prefetcher --replacement-policy --restore --seed --stats-period --threads --timeline --timeline-spans
    --timeline-start --trace-out --trips --workload -P -h
  cluster.py --workload pipeline: --algorithm --background --bandwidth --batch --bucket-size --checkpoint-at --checkpoint-dir
    --cpu-bandwidth --cpu-flops --cpu-nodes --disk-bandwidth --disk-size --disks --gpu --gpu-bandwidth --gpu-efficiency
    --gpu-memory --gpudirect --gpus-per-node --help --iterations --latency --link-efficiency --machine --max-cuts --max-tick
    --memory-bandwidth --memory-size --message-overhead --microbatches --model --nic-bandwidth --nics --no-gpudirect --no-nvlink
    --no-overlap --no-priority --no-profile-stages --no-shared-memory --no-stashing --no-symmetry --nodes --nvlink --nvlink-bandwidth
    --overlap --param --partition-size --partitions --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --precision
    --priority --profile --profile-stages --rendezvous --replicas --restore --schedule --seed --shared-memory --short-limit
    --slowdown --stashing --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --sync --tcp-bandwidth
    --tcp-overhead --timeline --timeline-spans --timeline-start --trace-out --transport --try-plans --update-rate --uplink-bandwidth
    --workload -P -h
  cluster.py --workload recsys: --algorithm --background --bandwidth --batch --block-size --checkpoint-at --checkpoint-dir
    --concurrent --consistency --cpu-bandwidth --cpu-flops --cpu-nodes --dimension --disk-bandwidth --disk-size --disks
    --embedding-size --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory --gpudirect --gpus-per-node --help --iterations
    --latency --layers --link-efficiency --machine --max-tick --memory-bandwidth --memory-size --message-overhead --nic-bandwidth
    --nics --no-concurrent --no-gpudirect --no-nvlink --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth
    --param --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --rendezvous --restore --seed --shared-memory --short-limit
    --skew --slowdown --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --tables --tcp-bandwidth
    --tcp-overhead --tier --timeline --timeline-spans --timeline-start --trace-out --transport --update-rate --uplink-bandwidth
    --workers --workload -P -h
  cluster.py --workload recsys-byteccl-cpu: --algorithm --background --bandwidth --batch --block-size --checkpoint-at
    --checkpoint-dir --concurrent --consistency --cpu-bandwidth --cpu-flops --cpu-nodes --dimension --disk-bandwidth --disk-size
    --disks --embedding-size --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory --gpudirect --gpus-per-node --help --iterations
    --latency --layers --link-efficiency --machine --max-tick --memory-bandwidth --memory-size --message-overhead --nic-bandwidth
    --nics --no-concurrent --no-gpudirect --no-nvlink --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth
    --param --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --rendezvous --restore --seed --shared-memory --short-limit
    --skew --slowdown --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --tables --tcp-bandwidth
    --tcp-overhead --tier --timeline --timeline-spans --timeline-start --trace-out --transport --update-rate --uplink-bandwidth
    --workers --workload -P -h
  cluster.py --workload recsys-byteccl-gpu: --algorithm --background --bandwidth --batch --block-size --checkpoint-at
    --checkpoint-dir --concurrent --consistency --cpu-bandwidth --cpu-flops --cpu-nodes --dimension --disk-bandwidth --disk-size
    --disks --embedding-size --gpu --gpu-bandwidth --gpu-efficiency --gpu-memory --gpudirect --gpus-per-node --help --iterations
    --latency --layers --link-efficiency --machine --max-tick --memory-bandwidth --memory-size --message-overhead --nic-bandwidth
    --nics --no-concurrent --no-gpudirect --no-nvlink --no-shared-memory --no-symmetry --nodes --nvlink --nvlink-bandwidth
    --param --pcie-bandwidth --pcie-switches --pin-bandwidth --pinning --rendezvous --restore --seed --shared-memory --short-limit
    --skew --slowdown --stats-period --storage-bandwidth --stragglers --stripes --sum-rate --symmetry --tables --tcp-bandwidth
    --tcp-overhead --tier --timeline --timeline-spans --timeline-start --trace-out --transport --update-rate --uplink-bandwidth
    --workers --workload -P -h
  se.py --workload spmv: --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --channels --checkpoint-at
    --checkpoint-dir --clock --cores --grain --grid --help --layout --machine --max-nodelets --max-threads --max-tick
    --mem-type --monitor --no-caches --nodelets --param --prefetcher --replacement-policy --restore --seed --stats-period
    --threads --timeline --timeline-spans --timeline-start --trace-out --workload -P -h
  se.py --workload stream: --cache-assoc --cache-partitions --cache-size --cacheline-size --caches --channels --checkpoint-at
    --checkpoint-dir --clock --cores --elements --help --machine --max-nodelets --max-threads --max-tick --mem-type --monitor
    --no-caches --nodelets --param --prefetcher --replacement-policy --restore --seed --spawn --stats-period --threads
    --timeline --timeline-spans --timeline-start --trace-out --workload -P -h
  se.py --workload svm: --algorithm --batch --bits --cache-assoc --cache-partitions --cache-size --cacheline-size --caches
    --changes --channels --checkpoint-at --checkpoint-dir --clock --clusters --cores --dataset --decay --epochs --evaluations
    --features --help --loop --loss --machine --max-nodelets --max-threads --max-tick --mem-type --model-placement --monitor
    --no-caches --no-track-objective --nodelets --non-zeros --param --prefetcher --replacement-policy --restore --sample-placement
    --samples --seed --stats-period --step --target-objective --tau0 --tau1 --test --threads --threshold --timeline --timeline-spans
    --timeline-start --token --token-threads --trace-out --track-objective --weight-limit --workload --zipf -P -h
