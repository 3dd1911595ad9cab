"""The backends: which there are, and what each can do."""

from collections.abc import Sequence
from ctypes import c_bool, c_size_t
from dataclasses import dataclass

from ._ffi import ask, ask_list, call, dtype_name, dtype_number, int64, op_name, text
from .generated import c_api

__all__ = ["Backend", "BackendInfo", "Capability", "backends", "dtype_names", "op_names"]


@dataclass(frozen=True)
class BackendInfo:
    """As `tenon_backend_info`. `reason` says why it can't be used, or is empty."""

    name: str
    device: str
    architecture: str
    features: str
    reason: str
    usable: bool
    memory: int
    wave_size: int


@dataclass(frozen=True)
class Capability:
    """As `tenon_capability`."""

    op: str
    dtypes: tuple[str, ...]
    max_elements: int
    feature: str
    composed: bool


@dataclass(frozen=True, init=False, repr=False)
class Backend:
    """A device, by a name such as "cpu", "cuda:1", "gpu" or "auto"."""

    handle: int

    def __init__(self, name: str = "cpu") -> None:
        object.__setattr__(self, "handle", ask(c_api.Backend, "backend_open", text(name)).value)

    def __repr__(self) -> str:
        return f"Backend({self.info.name!r})"

    @property
    def info(self) -> BackendInfo:
        return described(ask(c_api.BackendInfo, "backend_describe", self.handle))

    def capabilities(self) -> list[Capability]:
        """An op is listed once for each set of dtypes that has its own limit or feature."""
        dtypes = {number: dtype_name(number) for number in ask_list(c_api.Dtype, "dtype_list")}

        def at(index: int) -> Capability:
            it = ask(c_api.Capability, "capability_at", self.handle, index)
            names = tuple(name for number, name in dtypes.items() if it.dtypes >> number & 1)
            feature, composed = it.feature.decode(), bool(it.composed)
            return Capability(op_name(it.op), names, it.max_elements, feature, composed)

        return [at(index) for index in range(ask(c_size_t, "capability_count", self.handle).value)]

    def supports(self, op: str, dtypes: Sequence[str] = (), elements: int = 1) -> bool:
        """Whether it runs `op` on operands of `dtypes`, the largest of which has `elements`."""
        numbers = (c_api.Dtype * len(dtypes))(*map(dtype_number, dtypes))
        query = ask(c_api.Op, "op_from_name", text(op)), numbers, len(numbers), int64(elements)
        return bool(ask(c_bool, "backend_supports", self.handle, *query))

    def synchronize(self) -> None:
        """Waits for the work that is queued."""
        call("synchronize", self.handle)


def backend_handle(backend: Backend | str) -> int:
    return (backend if isinstance(backend, Backend) else Backend(backend)).handle


def described(it: c_api.BackendInfo) -> BackendInfo:
    texts = [it.name, it.device, it.architecture, it.features, it.reason]
    name, device, architecture, features, reason = (data.decode(errors="replace") for data in texts)
    usable = bool(it.usable)
    return BackendInfo(
        name, device, architecture, features, reason, usable, it.memory, it.wave_size
    )


def backends() -> list[BackendInfo]:
    """One for each device, and one for each kind that has none. This loads the GPU drivers."""
    indices = range(ask(c_size_t, "backend_count").value)
    return [described(ask(c_api.BackendInfo, "backend_at", index)) for index in indices]


def dtype_names() -> list[str]:
    """Every dtype of the loaded library."""
    return [dtype_name(number) for number in ask_list(c_api.Dtype, "dtype_list")]


def op_names() -> list[str]:
    """Every op of the loaded library."""
    return [op_name(number) for number in ask_list(c_api.Op, "op_list")]
