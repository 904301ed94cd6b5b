"""Gives a new file the permissions of the file that it is to replace."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_DACL_SECURITY_INFORMATION = 4
"""Windows's code for the list of who may do what with a file."""


def create_like(old: Path, new: Path) -> None:
    """Creates `new`, empty, with the old owner and access rights as far as the system allows."""
    new.touch(0o600, exist_ok=False)
    if sys.platform == "win32":
        security, size = ctypes.WinDLL("advapi32"), ctypes.c_ulong()
        which = _DACL_SECURITY_INFORMATION
        security.GetFileSecurityW(str(old), which, None, 0, ctypes.byref(size))
        descriptor = ctypes.create_string_buffer(size.value)
        if security.GetFileSecurityW(str(old), which, descriptor, size, ctypes.byref(size)):
            security.SetFileSecurityW(str(new), which, descriptor)
    else:
        status = old.stat()
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # which only root may do
        with suppress(OSError):
            shutil.copystat(old, new)  # on Linux, with any access control list
            os.utime(new)
