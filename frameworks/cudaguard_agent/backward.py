"""Lets the work of PyTorch's backward pass show the line that called backward()."""

from __future__ import annotations

import sysconfig
import types
from typing import Any

from .import_watch import Patch
from .native import follow_backward_calls


def _follow(variable: Any) -> None:
    method = type(variable.Variable._execution_engine).run_backward
    # Objects are laid out otherwise there, and stacks have no Python frames anyway.
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return
    if not isinstance(method, types.MethodDescriptorType) or not follow_backward_calls(method):
        raise LookupError("run_backward is not a plain native method")


PATCHES: dict[str, Patch] = {"torch.autograd.variable": _follow}
