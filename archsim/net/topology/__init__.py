"""The shapes of networks, and the routes through them."""
