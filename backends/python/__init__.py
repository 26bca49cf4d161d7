"""Python plugins: their sources, their hooks, and the backend that runs them in-process."""
