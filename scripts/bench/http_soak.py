#!/usr/bin/env python3
"""Soaks one HTTP server on loopback: it holds many idle connections while wrk loads it.

Exits 1 if a request fails, if an idle connection is lost, or if the server's memory grows by more
than a tenth from the second third of the load to the last. Needs Linux and wrk.
"""
import argparse
import re
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path

SERVER = """
local listener = assert(require("lull.net").listen("127.0.0.1", 0))
print(listener.port)
io.stdout:flush()
require("lull.http").serve(listener, function()
  return 200, "hello", { ["content-type"] = "text/plain" }
end, { idle = 3600 })
"""
SAMPLES = 12


def peak_mib(process):
    """The most resident memory since the last call. A glance would catch the collector anywhere in
    its cycle."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def ask(connection):
    connection.sendall(b"GET / HTTP/1.1\r\nHost: soak\r\n\r\n")
    response = b""
    while not response.endswith(b"\r\n\r\nhello"):
        piece = connection.recv(4096)
        if not piece:
            sys.exit(f"a connection ended after {response!r}")
        response += piece
    return connection


def load(server, port, seconds):
    """Returns wrk's report, and the server's peak memory in each of some even steps."""
    command = ["wrk", "-t1", "-c64", f"-d{seconds}s", f"http://127.0.0.1:{port}/"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        samples = []
        for _ in range(SAMPLES):
            time.sleep(seconds / SAMPLES)
            samples.append(peak_mib(server))
        return wrk.stdout.read(), samples


def soak(server, count, seconds):
    port = int(server.stdout.readline())
    empty = peak_mib(server)
    idle = [ask(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(count)]
    held = peak_mib(server)
    print(f"{count} idle connections: {held:.1f} MiB, {(held - empty) * 1024 / count:.1f} KiB each")

    report, samples = load(server, port, seconds)
    total = re.search(r"(\d+) requests in", report)
    if not total or re.search("Non-2xx|Socket errors", report):
        sys.exit(f"requests failed:\n{report}")
    print(f"{total[1]} requests in {seconds} s, none failed")
    print("peak MiB under load:", *(f"{sample:.1f}" for sample in samples))

    for connection in idle:
        ask(connection).close()
    print("every idle connection still answers")
    third = SAMPLES // 3
    if max(samples[-third:]) > 1.1 * max(samples[third:-third]):
        sys.exit("memory is growing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lull", default=Path(__file__).resolve().parents[2] / "build/lull")
    parser.add_argument("--connections", type=int, default=10000)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    if options.connections < 1 or options.seconds < 1:
        parser.error("the connections and seconds must be at least 1")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < options.connections + 200:
        sys.exit(f"the hard limit of {most} open files is too low: see ulimit -Hn")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with subprocess.Popen([options.lull, "-e", SERVER], stdout=subprocess.PIPE) as server:
        try:
            soak(server, options.connections, options.seconds)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
