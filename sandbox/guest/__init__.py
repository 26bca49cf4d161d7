"""What runs in a fork server and its children, as the top-level package `guest`.

It may import only the standard library, and little of that: every page of the server makes each fork slower.
"""
