"""Python that writes LLVM IR. It knows nothing of statistics."""
