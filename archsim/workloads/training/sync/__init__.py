"""How the replicas of a model keep their weights alike."""
