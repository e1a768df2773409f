"""Carries connections across the node's network namespace, over Unix sockets.

Run as a program, it is the pods' way out: to this machine's loopback ports, and to HTTPS.
"""

import asyncio
import sys
from contextlib import suppress
from urllib.parse import urlsplit


async def join(one, other):
    async def copy(reader, writer):
        try:
            while data := await reader.read(2**18):
                writer.write(data)
                await writer.drain()
            writer.write_eof()
        except OSError:
            writer.transport.abort()

    await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))
    other[1].close()


def forwarder(connect):
    """A server's handler that joins each client to whatever `connect` opens for it."""

    async def handle(reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            await join((reader, writer), await connect(reader, writer))
        writer.close()

    return handle


def proxy(is_allowed):
    """An HTTP proxy's handler."""

    async def connect(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target = head.decode().split()[:2]
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if not is_allowed(address.hostname, address.port or 80):
            raise ConnectionRefusedError(target)
        upstream = await asyncio.open_connection(address.hostname, address.port or 80)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            upstream[1].write(head)
        return upstream

    return forwarder(connect)


def tunnel(way_out, port):
    """A handler that leads to a loopback port outside the namespace."""

    async def connect(*_):
        reader, writer = await asyncio.open_unix_connection(way_out)
        writer.write(f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\n".encode())
        await reader.readuntil(b"\r\n\r\n")
        return reader, writer

    return forwarder(connect)


async def main(path):
    def is_allowed(host, port):
        return host == "127.0.0.1" or (port == 443 and host.endswith(("huggingface.co", "hf.co")))

    await (await asyncio.start_unix_server(proxy(is_allowed), path)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
