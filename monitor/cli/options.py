"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigPath = Annotated[Path, typer.Option("--config", "-c", metavar="CONFIG", help="The TOML config file.")]
DataPaths = Annotated[
    list[Path],
    typer.Argument(metavar="DATA...", help="CSV, Excel, JSON Lines or Parquet files, in time order."),
]
