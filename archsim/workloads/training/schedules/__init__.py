"""The order in which the GPUs of a pipeline take their passes."""
