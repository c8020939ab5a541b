"""With this folder on PYTHONPATH, every Python process notes and refuses its attempts to use the network.

They go to the file $OFFLINE_LOG. Only the host:port in $OFFLINE_EXCEPT is let through.
"""

import os
import sys


def _aim(event, arguments):
    match event, arguments:
        case "socket.connect" | "socket.sendto" | "socket.sendmsg", (_, (host, port, *_)):
            return f"{host}:{port}"
        case "socket.getaddrinfo", (host, port, *_):
            return f"{host}:{port}"
        case "socket.gethostbyname" | "socket.gethostbyaddr" | "socket.getnameinfo" | "urllib.Request", (name, *_):
            return str(name)
    return None


def _guard(event, arguments):
    if event.startswith(("socket.", "urllib.")) and (aim := _aim(event, arguments)):
        with open(os.environ["OFFLINE_LOG"], "a") as log:
            print(aim, file=log)
        if aim != os.environ.get("OFFLINE_EXCEPT"):
            raise OSError(f"the tests refuse {aim}")


sys.addaudithook(_guard)
