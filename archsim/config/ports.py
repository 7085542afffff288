"""The kinds of port that a SimObject can declare. core/component.pxd gives the protocol of each role.

A script connects two ports by assigning one to the other, from either side: `cache.mem_side = memory.port`.
A vector port takes any number of wires, and any other port exactly one.
"""

from archsim.config.simobject import Connection, Port, PortRef

__all__ = [
    "Connection",
    "EndpointPort",
    "Port",
    "PortRef",
    "RequestPort",
    "ResponsePort",
    "VectorEndpointPort",
    "VectorNetworkPort",
    "VectorRequestPort",
    "VectorResponsePort",
]


class RequestPort(Port):
    """A port that sends memory requests to a ResponsePort, and receives the responses."""

    role = "request"
    peer_role = "response"


class ResponsePort(Port):
    """A port that receives memory requests from a RequestPort, and answers them."""

    role = "response"
    peer_role = "request"


class EndpointPort(Port):
    """A port through which an object sends and receives a network's messages."""

    role = "endpoint"
    peer_role = "network"


class VectorEndpointPort(EndpointPort):
    """An EndpointPort with any number of wires."""

    vector = True


class VectorRequestPort(RequestPort):
    """A RequestPort with any number of wires, such as one per memory channel."""

    vector = True


class VectorResponsePort(ResponsePort):
    """A ResponsePort with any number of wires, such as one per requester."""

    vector = True


class VectorNetworkPort(Port):
    """A network's port, with one wire per endpoint."""

    role = "network"
    peer_role = "endpoint"
    vector = True
