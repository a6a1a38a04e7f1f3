"""Connects a rank to its neighbours, and to nobody else.

Both ends prove that they know the generation's secret, without showing it. Callers are heard side
by side, so one that stays silent holds up no other.
"""

import asyncio
import contextlib
import hmac
import secrets
import socket
import sys

from .protocol.messages import VERSION, Start

_NONCE_BYTES = 16
_PROOF_BYTES = 32
# Beyond so many, the caller that has had longest is dropped. macOS gives a process 256 descriptors.
_MOST_CALLERS = 100
_CONNECT_SECONDS = 2.0
_REDIAL_SECONDS = 0.02


def connect(start: Start, *channels: list[int]) -> list[socket.socket]:
    """For each list of all ranks' ports, a connection from the previous rank and one to the next.

    The last rank's next is rank 0. There is no time limit: the node decides when to give up.
    """

    async def together() -> list[socket.socket]:
        ends = [end(start, ports) for ports in channels for end in (_accept, _dial)]
        return await asyncio.gather(*ends)

    connections = asyncio.run(together())
    for connection in connections:
        connection.setblocking(True)
    return connections


def _proof(start: Start, role: str, listener: int, port: int, nonces: bytes) -> bytes:
    """It names the connection, so it cannot be passed on to another."""
    claim = f"{VERSION} {start.generation} {role} {listener} {port} ".encode()
    return hmac.digest(start.secret.encode(), claim + nonces, "sha256")


async def _accept(start: Start, ports: list[int]) -> socket.socket:
    loop, port = asyncio.get_running_loop(), ports[start.rank]
    proven: asyncio.Queue[socket.socket] = asyncio.Queue()
    callers: list[asyncio.Task[None]] = []

    async def hear(caller: socket.socket) -> None:
        with caller, contextlib.suppress(OSError):
            await loop.sock_sendall(caller, ours := secrets.token_bytes(_NONCE_BYTES))
            nonces = ours + await _receive(caller, _NONCE_BYTES)
            theirs = await _receive(caller, _PROOF_BYTES)
            if hmac.compare_digest(theirs, _proof(start, "dials", start.rank, port, nonces)):
                await loop.sock_sendall(caller, _proof(start, "listens", start.rank, port, nonces))
                proven.put_nowait(caller.dup())

    async def listen(listener: socket.socket) -> None:
        while True:
            with contextlib.suppress(ConnectionError):  # A port scan resets at once.
                caller, _ = await loop.sock_accept(listener)
                callers[:] = [task for task in callers if not task.done()]
                if len(callers) == _MOST_CALLERS:
                    callers.pop(0).cancel()
                callers.append(tasks.create_task(hear(caller)))
            await asyncio.sleep(0)  # Accepting never yields while callers are queued.

    address = (start.shards[start.rank].ip, port)
    with socket.create_server(address, backlog=socket.SOMAXCONN) as listener:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(listen(listener))
            connection = await proven.get()
            for task in (listening, *callers):
                task.cancel()
    return connection


async def _dial(start: Start, ports: list[int]) -> socket.socket:
    loop, rank = asyncio.get_running_loop(), (start.rank + 1) % len(start.shards)
    ip, port = start.shards[rank].ip, ports[rank]
    complaints: set[str] = set()
    while True:
        try:
            with socket.socket() as connection:
                connection.setblocking(False)
                await asyncio.wait_for(loop.sock_connect(connection, (ip, port)), _CONNECT_SECONDS)
                if connection.getsockname() == connection.getpeername():
                    raise ConnectionRefusedError  # TCP lets a socket reach itself, if none listens.
                ours = secrets.token_bytes(_NONCE_BYTES)
                nonces = await _receive(connection, _NONCE_BYTES) + ours
                await loop.sock_sendall(
                    connection, ours + _proof(start, "dials", rank, port, nonces)
                )
                theirs = await _receive(connection, _PROOF_BYTES)
                if hmac.compare_digest(theirs, _proof(start, "listens", rank, port, nonces)):
                    return connection.dup()
                raise ConnectionError(f"what listens there is not rank {rank}")
        except ConnectionRefusedError:
            pass  # It has not started yet.
        except OSError as error:
            if (complaint := str(error) or "no answer") not in complaints:
                complaints.add(complaint)
                print(f"still dialling {ip}:{port}: {complaint}", file=sys.stderr)
        await asyncio.sleep(_REDIAL_SECONDS)


async def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await asyncio.get_running_loop().sock_recv(connection, size - len(data))):
            raise ConnectionError("the other end closed the connection")
        data += more
    return data
