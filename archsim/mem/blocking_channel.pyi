from archsim.mem.channel import Channel

class BlockingChannel(Channel):
    """A Channel with no queue. Its latency counts from the start of a request's transfers."""
