"""Stands where a pager or chat service would: prints the notifications that Alertmanager sends."""

import typer
from aiohttp import web

from monitor.cli.remote import printable


async def notify(request: web.Request) -> web.Response:
    notification = await request.json()
    for alert in notification["alerts"]:
        line = f"{notification['receiver']}: {alert['status']} {alert['labels']['alertname']}"
        print(printable(f"{line}: {alert['annotations'].get('summary', '')}"), flush=True)
    return web.Response()


def main(host: str, port: int) -> None:
    app = web.Application()
    app.router.add_post("/", notify)
    web.run_app(app, host=host, port=port, print=None)


if __name__ == "__main__":
    typer.run(main)
