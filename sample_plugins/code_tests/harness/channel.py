"""This process's end of `Process.send` and `Process.receive`."""

import _socket
import sys

CHANNEL = 3
GO_ON, END_ROW = b">", b"."


def receive_link() -> int:
    """The descriptor that leads to the other process of a row."""
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, CHANNEL)
    _, rights, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(4))
    channel.detach()
    return int.from_bytes(rights[0][2], sys.byteorder)
