"""What runs inside the sandbox, as the top-level package `harness`. It may import only the standard library.

Test code runs in one process (tester.py) and the solution in another (solution.py). Between them is a link that
carries plain data (values.py). Anything else stays where it is, and the other side gets a stand-in (remote.py).
"""
