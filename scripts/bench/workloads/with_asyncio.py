"""The workloads on asyncio. Usage: with_asyncio.py WORKLOAD [uvloop]"""
import asyncio
import sys


async def switch():
    async def spin():
        for _ in range(20_000):
            await asyncio.sleep(0)

    await asyncio.gather(*(spin() for _ in range(100)))


async def spawn():
    async def echo(i):
        await asyncio.sleep(0)
        return i

    total = 0
    for _ in range(500):
        tasks = [asyncio.create_task(echo(i)) for i in range(1, 1001)]
        for task in tasks:
            total += await task
    assert total == 500 * 500_500


async def sleepers():
    async def nap(i):
        await asyncio.sleep(1 + i * 7919 % 500 / 1000)

    for task in [asyncio.create_task(nap(i)) for i in range(200_000)]:
        await task


async def queue():
    items, total = asyncio.Queue(3), 0

    async def consume():
        nonlocal total
        while True:
            item = await items.get()
            total += item
            items.task_done()

    consumers = [asyncio.create_task(consume()) for _ in range(3)]
    for i in range(1, 2_000_001):
        await items.put(i)
    await items.join()
    for consumer in consumers:
        consumer.cancel()
    assert total == 2_000_001_000_000


async def timeout():
    async def guarded():
        for _ in range(5_000):
            async with asyncio.timeout(60):
                await asyncio.sleep(0)

    await asyncio.gather(*(guarded() for _ in range(100)))


async def to_thread():
    total = 0
    for i in range(1, 20_001):
        total += await asyncio.to_thread(lambda x: x, i)
    assert total == 200_010_000


async def http():
    from aiohttp import web

    async def hello(_request):
        return web.Response(text="hello")

    runner = web.ServerRunner(web.Server(hello, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


async def echo():
    async def serve(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if "uvloop" in sys.argv[2:]:
    import uvloop

    asyncio.run(globals()[sys.argv[1]](), loop_factory=uvloop.new_event_loop)
else:
    asyncio.run(globals()[sys.argv[1]]())
