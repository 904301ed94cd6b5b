"""LLVM IR to machine code."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from minibugs.disk_cache import cached
from minibugs.jit.module import Module

_LEVEL, _PASSES = 1, ("sroa", "simplify_cfg", "loop_rotate", "aggressive_dce", "simplify_cfg")
"""The code is already vectorised and free of repeats, so a few quick passes are enough."""
_lock = threading.RLock()


@cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def host_lanes() -> int:
    return 8 if "+avx512f" in _host()[2] else 4


def new_module() -> Module:
    return Module(lanes=host_lanes())


def _machine(triple: str, cpu: str = "", features: str = "") -> Any:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=_LEVEL, jit=True)


def _optimised(text: str, machine: Any, context: Any) -> Any:
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    with llvm.create_pipeline_tuning_options() as options:
        with llvm.create_pass_builder(machine, options) as builder, passes:
            passes.run(module, builder)
    return module


def _object_code(text: str, machine: Any) -> bytes:
    context = llvm.create_context()
    with _optimised(text, machine, context) as module:
        return bytes(machine.emit_object(module))


class MachineCode:
    """A compiled module. Its memory is freed with the last reference to this."""

    def __init__(self, text: str) -> None:
        machine = _machine(*_host())
        key = repr((llvmlite.__version__, llvm.llvm_version_info, _host(), _LEVEL, _PASSES, text))
        code = cached(key, lambda: _object_code(text, machine))
        self._context = llvm.create_context()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", self._context), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()  # before its context

    def function(self, name: str, *argument_types: Any) -> Callable[..., float]:
        """A call releases the GIL. The caller must keep this object alive."""
        prototype = ctypes.CFUNCTYPE(ctypes.c_double, *argument_types)
        return prototype(self._engine.get_function_address(name))


_compiled = lru_cache(maxsize=16)(MachineCode)


def compile_module(module: Module) -> MachineCode:
    """Data are not in the text, so a model with new data usually finds its code here."""
    with _lock:
        for name, address in module.externals.items():
            llvm.add_symbol(name, address)
        return _compiled(module.text())


def object_code(module: Module, triple: str) -> bytes:
    """Compiles for another platform, to check that the IR is portable."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with llvm.parse_assembly(module.text()) as parsed:
        parsed.verify()
    return _object_code(module.text(), _machine(triple))
