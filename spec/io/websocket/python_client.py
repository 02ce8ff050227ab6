"""Talks to an echo server with Python's websockets. Usage: python_client.py URL [AUTHORITY]"""
import asyncio
import ssl
import sys

import websockets


async def main(url, authority=None):
    context = ssl.create_default_context(cafile=authority) if authority else None
    async with websockets.connect(url, ssl=context, subprotocols=["echo"], max_size=None) as socket:
        for message in ["", "привет 😀", bytes(range(256)) * 8000]:
            await socket.send(message)
            assert await socket.recv() == message
        await socket.send(["frag", "ments"])
        assert await socket.recv() == "fragments"
        await (await socket.ping(b"there?"))
        await socket.close(4000, "bye")
        print(socket.subprotocol, socket.close_code, socket.close_reason)


asyncio.run(main(*sys.argv[1:]))
