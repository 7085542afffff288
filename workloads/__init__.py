"""Ready-to-run workloads. They install as `archsim.workload_library`; `--workload NAME` finds them."""
