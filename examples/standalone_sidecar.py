"""A sidecar written from docs/protocol.md alone. It rewards completions of at most `words` words.

host.load(command=["python", "examples/standalone_sidecar.py"], config={"words": 50})
"""

import sys

import msgpack

DESCRIPTION = {
    "name": "brevity",
    "reads": {"completion": "str"},
    "adds": {"words": "int"},
    "options": {"words": "the most words that earn a reward"},
    "independent": True,
}


def requests():
    while header := sys.stdin.buffer.read(4):
        body = sys.stdin.buffer.read(int.from_bytes(header, "big"))
        yield msgpack.unpackb(body, unicode_errors="surrogatepass", strict_map_key=False)


def send(reply):
    body = msgpack.packb(reply)
    sys.stdout.buffer.write(len(body).to_bytes(4, "big") + body)
    sys.stdout.buffer.flush()


for request in requests():
    payload = request["payload"]
    if request["method"] == "hello":
        limit = payload["config"].get("words", 100)
        send({"id": request["id"], "result": {"protocol": 1, "description": DESCRIPTION}})
    elif request["method"] == "score":
        counts = [len(text.split()) for text in payload["columns"]["completion"]]
        result = {"rewards": [count <= limit for count in counts], "columns": {"words": counts}}
        send({"id": request["id"], "result": result})
    else:
        send({"id": request["id"], "error": {"message": f"no method {request['method']!r}"}})
