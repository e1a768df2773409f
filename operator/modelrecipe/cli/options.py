"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Name = Annotated[str, Argument(help="The recipe's name.")]
Output = Annotated[Format, Option("--output", "-o", help="The report's format.")]
Gpu = Annotated[str | None, Option(help="Only for this GPU type.")]
Offline = Annotated[bool, Option("--offline", help="Do not ask the Hub.")]
Config = Annotated[
    str | None, Option(envvar="MODELRECIPE_CONFIG", help="The installation's settings, as YAML.")
]
Namespace = Annotated[str | None, Option("--namespace", "-n", help="Default: the context's.")]
Context = Annotated[str | None, Option(help="A context of the kubeconfig.")]
