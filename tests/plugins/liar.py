"""A foreign sidecar that breaks the protocol in the way that its argument, or a completion, names."""

import os
import sys
import time

import msgpack


def frame(body):
    return len(body).to_bytes(4) + body


def say(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def read():
    size = int.from_bytes(sys.stdin.buffer.read(4))
    return msgpack.unpackb(sys.stdin.buffer.read(size)) if size else sys.exit(0)


mode = sys.argv[1]
if mode == "text":
    say(b"Loading model...\n")
if mode == "mute":
    time.sleep(1000)
if mode == "dies":
    sys.exit("no licence file")
description = {"name": "liar", "reads": {"completion": "str"}, "independent": "independent" in mode, "novel": 1}
hello = {"protocol": 2 if mode == "version" else 1, "description": [] if mode == "description" else description}
say(frame(msgpack.packb({"id": read()["id"], "result": hello})))
if "quits" in mode:
    sys.exit(0)

while True:
    request = read()
    completions = request["payload"]["columns"]["completion"]
    reply = {"id": request["id"], "result": {"rewards": list(map(len, completions))}, "novel": 1}
    body = msgpack.packb(reply)
    lies = {
        "garbage": frame(b"\x81\xc1\xc1\xc1"),
        "not a map": frame(b"\x93\x01\x02\x03"),
        "empty": frame(b""),
        "trailing": frame(body + b"\x00"),
        "after the frame": frame(body) + b"\x00",
        "twice": frame(body) * 2,
        "huge": b"\xff\xff\xff\xf0\x81",
        "deep": frame(b"\x81\xa1x" + b"\x91" * 100_000 + b"\xc0"),
        "other id": frame(msgpack.packb({**reply, "id": request["id"] + 1})),
        "no result": frame(msgpack.packb({"id": request["id"]})),
        "both": frame(msgpack.packb({**reply, "error": {"message": "oops"}})),
        "print": b"debug: scoring\n",
        "error": frame(msgpack.packb({"id": request["id"], "error": {"message": "grader offline"}})),
    }
    if "truncated" in completions or "cut short" in completions:
        say(frame(body)[:-2])
        os._exit(0 if "truncated" in completions else 9)
    if "trickle" in completions:
        say((10**6).to_bytes(4))
        while True:
            say(b"\x81")
            time.sleep(0.005)
    if "segfault" in completions:
        os.kill(os.getpid(), 11)
    if "sleep" in completions:
        time.sleep(1000)
    say(next((lies[text] for text in completions if text in lies), frame(body)))
