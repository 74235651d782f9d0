"""Ray finds its own address by looking up the route to a public DNS server. Tell it instead."""

import socket

from ray._private import services

services.node_ip_address_from_perspective = lambda address=None: socket.gethostname()
