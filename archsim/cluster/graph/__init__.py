"""Task graphs: how one is built, checked and saved. A graph does not depend on any cluster."""
