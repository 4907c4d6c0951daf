"""A lab for Vulkan matrix multiplication on ggml's quantised weights.

`__init__.pyi` lists the public interface. Every submodule is internal, and may change. A name is imported when it is
first used, because the process that holds ggml must be able to import the lab without loading numpy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
