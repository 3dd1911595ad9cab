"""Tenon's tensors for Python, through ctypes. This package only translates: the library checks
the arguments and does the work. docs/python.md is the guide."""

# ruff: noqa: F401, F403
from ._backend import *
from ._create import *
from ._ffi import Error as Error
from ._ffi import Library as Library
from ._ffi import ask as ask
from ._ffi import call as call
from ._ffi import library as library
from ._file import *
from ._graph import *
from ._jit import *
from ._ops import *
from ._tensor import Tensor as Tensor
from .generated import c_api as c_api
from .generated.ops import *
