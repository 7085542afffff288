"""How the replicas of a model keep their weights alike.

    piece     Gradients that the backward pass completes together, and that are exchanged together; see pieces.py.
    server    A CPU that sums the workers' gradients for its *share* of the model; see servers.py.
    round     One push of a partition to every server. Each round of a piece is one part of that piece's tasks.
    period    Consecutive iterations between two changes of the servers; see periods.py.

gradients.py is the way in, and exchange.py has the tasks between the workers and the servers.
"""
