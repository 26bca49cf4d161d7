"""C plugins: their compilation, their ABI, and the backend that runs them in-process."""
