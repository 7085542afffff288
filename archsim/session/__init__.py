"""What surrounds a config script: its flags, its progress, its summary, its results and its reruns."""
