# The messages between a Dma and a nodelet. A burst's `address` is in the nodelet's memory, its `payload` is the number
# of bytes to read or write, and its `tag` is the Dma's job, which the answer returns.

cdef enum:
    READ_BURST = 16    # The two commands are above those of the messages between nodelets.
    WRITE_BURST = 17
    BURST_HEADER = 16  # Bytes of a message, without the words that it carries.
    JOB_BITS = 20      # A job's number fits in this many bits.
