"""What sits behind a memory port."""
