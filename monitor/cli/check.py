from typing import Annotated

import typer

from monitor.cli.options import ConfigPath


def check(
    config: ConfigPath,
    notify: Annotated[bool, typer.Option("--notify", help="Send each receiver a test alert.")] = False,
) -> None:
    """Validate the config, try each connection, and compare the topics' latest messages with the models."""
    import asyncio
    import logging

    from monitor.config.settings import load_settings
    from monitor.service.check import check as findings

    async def report() -> bool:
        passed = True
        async for verdict, text in findings(load_settings(config), notify=notify):
            print(f"{verdict:4}  {text}", flush=True)
            passed = passed and verdict != "FAIL"
        return passed

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # each failure is reported as a finding
    if not asyncio.run(report()):
        raise typer.Exit(1)
