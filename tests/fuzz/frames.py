"""atheris harness: whatever a worker writes gives messages or a PluginContract, however the pipe cuts it."""

import sys

import atheris

with atheris.instrument_imports(include=["rewardhost.host.wire"]):
    from rewardhost import PluginContract
    from rewardhost.host import wire

LIMIT = 1024


def read(stream: bytes, step: int) -> list[bytes] | None:
    reader = wire.FrameReader(LIMIT)
    try:
        messages = [message for at in range(0, len(stream), step) for message in reader.feed(stream[at : at + step])]
    except PluginContract:
        return None
    framed = b"".join(wire.prefix(len(message)) + message for message in messages)
    assert framed == stream[: len(stream) - reader.unfinished]
    assert reader.unfinished < 4 + LIMIT
    return messages


def decode(message: bytes) -> None:
    try:
        wire.unpack(message)
    except PluginContract as breach:
        str(breach).encode()


def exercise(data: bytes) -> None:
    if len(data) < 2:
        return
    step, body = 1 + data[0], data[1:]
    decode(body)
    for stream in (body, (wire.prefix(len(body)) + body) * 2):
        messages = read(stream, len(stream))
        assert read(stream, step) == messages
        for message in messages or ():
            decode(message)


atheris.Setup(sys.argv, exercise)
atheris.Fuzz()
