"""A lab for Vulkan matrix multiplication on ggml's quantised weights.

`__init__.pyi` lists the public interface. Every submodule is internal, and may change. A name is imported when it is
first used, because the process that holds ggml must be able to import the lab without loading numpy.
"""


def _attached() -> tuple:
    """Even this import waits, since a command can answer Ctrl+C only once this file has run."""
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    find, _, names = _attached()
    globals()[name] = value = names if name == "__all__" else find(name)
    return value


def __dir__() -> list[str]:
    return _attached()[2]
