"""Optional dependencies, imported on first use."""

from importlib import import_module
from types import ModuleType

_EXTRAS = {"matplotlib": "plot"}


def require(module: str) -> ModuleType:
    """The module, or an error with the command that installs it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(package, "files")
        raise ModuleNotFoundError(
            f'This needs {package}. Install it with: pip install "fastortd[{extra}]"', name=package
        ) from error
