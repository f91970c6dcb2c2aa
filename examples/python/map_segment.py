#!/usr/bin/env python3
"""Map a Weft segment on this host with no copy, and print its size and SHA-256.

Needs Python 3.9 and its standard library. docs/local-protocol.md describes the
exchange with the agent.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import json
import mmap
import os
import secrets
import socket
import struct
import sys
from collections.abc import Callable, Mapping
from typing import TypedDict, TypeVar

T = TypeVar("T")

FRAME_LENGTH = struct.Struct("<I")
MAX_DESCRIPTORS = 4
STATUS_BYTES = 4096
STATUS_REVOKED = 2**64 - 1


class Failure(TypedDict):
    code: int
    message: str


class Grant(TypedDict, total=False):
    node: str
    publication: int
    size: int
    mapped: bool
    generation: int


class Reply(TypedDict, total=False):
    error: Failure
    grant: Grant


class WeftError(Exception):
    """A refusal by the agent, or the end of a segment."""


class Agent:
    """A connection to this host's agent, for one request at a time."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._last_id = 0
        try:
            self._socket.connect(path)
        except OSError as error:
            self._socket.close()
            raise WeftError(f"no agent answers on {path} ({error}): set WEFT_AGENT to its socket") from error
        self._socket.sendall(b"WEFT")
        _, descriptors = self.ask({"op": "hello", "hello": {"version": 1, "secret": secrets.token_hex()}})
        close_all(descriptors)  # the lock matters only to a client that publishes

    def ask(self, request: Mapping[str, object]) -> tuple[Reply, list[int]]:
        """Return the reply and its descriptors, which the caller closes."""
        self._last_id += 1
        text = json.dumps({"id": self._last_id, **request}).encode()
        self._socket.sendall(FRAME_LENGTH.pack(len(text)) + text)
        first, descriptors, _, _ = socket.recv_fds(self._socket, 1, MAX_DESCRIPTORS)
        (length,) = FRAME_LENGTH.unpack(first + self._read(FRAME_LENGTH.size - len(first)))
        reply: Reply = json.loads(self._read(length))
        if "error" in reply:
            raise WeftError(reply["error"]["message"])
        return reply, descriptors

    def _read(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            piece = self._socket.recv(length - len(data))
            if not piece:
                raise WeftError("the agent has stopped: try again once it is back")
            data += piece
        return data

    def close(self) -> None:
        self._socket.close()


class Segment:
    """A read-only mapping that follows its segment when the exporter moves it."""

    def __init__(self, agent: Agent, address: str) -> None:
        self._agent = agent
        node, _, self._name = address.rpartition("/")
        (tether,) = self._map({"node": node})
        self._tether = socket.socket(fileno=tether)
        self._tether.setblocking(False)

    def _map(self, target: Mapping[str, object]) -> list[int]:
        """Import and map the segment, and return the descriptors that are left."""
        reply, descriptors = self._agent.ask({"op": "import", "name": self._name, **target})
        grant = reply["grant"]
        if not grant.get("mapped"):
            close_all(descriptors)
            raise WeftError(
                f"segment {self._name} cannot be mapped, because it is on another host or this reader "
                "could make the mapping writable: use Get of the gRPC API"
            )
        self._grant = grant
        try:
            self._memory = mmap.mmap(descriptors[0], grant["size"], prot=mmap.PROT_READ)
            self._status = mmap.mmap(descriptors[1], STATUS_BYTES, prot=mmap.PROT_READ)
        finally:
            close_all(descriptors[:2])
        return descriptors[2:]

    def read(self, use: Callable[[memoryview], T]) -> T:
        """Return what use makes of the exporter's own memory. It must not keep the view.

        If the segment moves meanwhile, use runs again on the new memory.
        """
        while True:
            with memoryview(self._memory) as view:
                result = use(view)
            # Only a look after the access shows that the access counted.
            with memoryview(self._status) as page, page.cast("Q") as words:
                generation = words[0]
            if generation == STATUS_REVOKED:
                raise WeftError(f"segment {self._name} has been revoked: ask its exporter")
            if self._tether_ended():
                raise WeftError(f"the exporter of segment {self._name} has exited or revoked this import")
            if generation == self._grant["generation"]:
                return result
            with self._memory, self._status:  # unmaps the old ones
                self._map({"node": self._grant["node"], "follow": self._grant["publication"]})

    def _tether_ended(self) -> bool:
        try:
            while self._tether.recv(1):  # discards a whole packet
                pass
        except BlockingIOError:
            return False
        except ConnectionResetError:
            pass
        return True

    def close(self) -> None:
        self._memory.close()
        self._status.close()
        self._tether.close()


def close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def describe(memory: memoryview) -> str:
    return f"{len(memory)} {hashlib.sha256(memory).hexdigest()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segment", metavar="[NODE/]NAME")
    parser.add_argument("--agent", metavar="SOCKET", default=os.environ.get("WEFT_AGENT", "/run/weft/agent.sock"))
    parser.add_argument("--repeat", action="store_true", help="print again for each line of standard input")
    arguments = parser.parse_args()
    try:
        with contextlib.closing(Agent(arguments.agent)) as agent:
            with contextlib.closing(Segment(agent, arguments.segment)) as segment:
                print(segment.read(describe), flush=True)
                while arguments.repeat and sys.stdin.readline():
                    print(segment.read(describe), flush=True)
    except (WeftError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
