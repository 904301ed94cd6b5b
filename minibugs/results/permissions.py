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

if sys.platform == "win32":

    def _access_list(path: Path) -> bytes:
        """Empty where the drive keeps none."""
        read, size = ctypes.WinDLL("advapi32").GetFileSecurityW, ctypes.c_ulong()
        read(str(path), _DACL_SECURITY_INFORMATION, None, 0, ctypes.byref(size))
        found = ctypes.create_string_buffer(size.value)
        done = read(str(path), _DACL_SECURITY_INFORMATION, found, size, ctypes.byref(size))
        return found.raw if done else b""


def create_like(old: Path, new: Path) -> None:
    """Creates `new`, empty, with the old owner and access rights as far as the system allows."""
    new.touch(0o600, exist_ok=False)
    if sys.platform == "win32":
        rights = _access_list(old)
        if rights and rights != _access_list(new):
            ctypes.WinDLL("advapi32").SetFileSecurityW(str(new), _DACL_SECURITY_INFORMATION, rights)
    else:
        status = old.stat()
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # which only root may do
        with suppress(OSError):
            shutil.copystat(old, new)  # on Linux, with any access control list
            os.utime(new)
