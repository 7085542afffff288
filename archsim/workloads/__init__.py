"""What runs on the machines. A workload knows no model's insides."""
