"""The memory-side cache. Its prefetchers and replacement policies are in mem/prefetch and mem/replacement."""
