"""What the API server asks of a kubelet: logs, and port-forwarding over WebSockets."""

import asyncio
import ssl

from aiohttp import web

from cluster.node.network import GATEWAY, KUBELET_PORT


async def serve(node):
    def find(request):
        key = request.match_info["namespace"], request.match_info["pod"]
        if pod := next((pod for pod in node.pods.values() if pod.key == key), None):
            return pod
        raise web.HTTPNotFound

    async def logs(request):
        container = find(request).containers[request.match_info["container"]]
        path = container.log(previous=request.query.get("previous") == "true")
        if not path.exists():
            raise web.HTTPBadRequest(text="the container has not started")
        lines = path.read_bytes().splitlines(keepends=True)
        return web.Response(body=b"".join(lines[-int(request.query.get("tailLines", 0)) :]))

    async def forward(request):
        port = int(request.query["port"])
        reader, writer = await asyncio.open_connection(find(request).address, port)
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))

        async def answer():
            while data := await reader.read(65536):
                await socket.send_bytes(b"\0" + data)
            await socket.close()

        answering = asyncio.create_task(answer())
        async for frame in socket:
            writer.write(frame.data[1:])
        answering.cancel()
        writer.close()
        return socket

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs)
    app.router.add_route("*", "/portForward/{namespace}/{pod}", forward)
    identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    identity.load_cert_chain(node.folder / "apiserver.crt", node.folder / "apiserver.key")
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, GATEWAY, KUBELET_PORT, ssl_context=identity).start()
