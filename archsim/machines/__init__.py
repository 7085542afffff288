"""Ready-made systems, built from YAML presets."""
