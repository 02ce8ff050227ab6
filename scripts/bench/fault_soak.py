#!/usr/bin/env python3
"""Runs a server on loopback with failing handlers, timeouts and clients that leave.

Prints its resident memory minute by minute, and its reports by kind. Exits 1 if a report is false
or missing, or if the last minute's memory is more than 5% above the second's. Needs Linux.
"""
import argparse
import collections
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

SERVER = Path(__file__).with_name("fault_server.lua")
CLIENTS = 8
MOST_GROWTH = 1.05

# The status that each path is answered with, and the words of the one report that it causes.
PATHS = {
    "/fine": (200, None),
    "/handled": (200, None),
    "/first": (200, None),
    "/raise": (500, "planned: handler"),
    "/timeout": (500, "timeout after"),
    "/each": (500, "planned: item"),
    "/background": (200, "planned: background"),
    "/loser": (200, "planned: loser"),
}


def request_for(path):
    return f"GET {path} HTTP/1.1\r\nHost: soak\r\nConnection: close\r\n\r\n".encode()


def ask(port, path):
    """Returns the status."""
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(request_for(path))
        return int(connection.makefile("rb").read().split()[1])


def leave(port, data, resets):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(data)
        if resets:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def run_client(port, end, pause, counts):
    try:
        while time.monotonic() < end:
            for path, (status, _) in PATHS.items():
                counts[path] += 1
                counts["wrong answers"] += ask(port, path) != status
            for data in b"", b"GET /fi", request_for("/slow"), request_for("/large"):
                for resets in False, True:
                    leave(port, data, resets)
                    counts["left"] += 1
            time.sleep(pause)
    except (OSError, IndexError, ValueError) as error:
        print("a client failed:", error)
        counts["wrong answers"] += 1


def peak_mib(process):
    """The most resident memory since the last call."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def load(server, port, options):
    """Returns what the clients did, and the server's peak memory in each period."""
    start = time.monotonic()
    end = start + options.periods * options.period
    counts = [collections.Counter() for _ in range(CLIENTS)]
    clients = [threading.Thread(target=run_client, args=(port, end, options.pause, count), daemon=True)
               for count in counts]
    for client in clients:
        client.start()
    peaks = []
    for period in range(1, options.periods + 1):
        time.sleep(max(0, start + period * options.period - time.monotonic()))
        peaks.append(peak_mib(server))
        print(f"{period * options.period:5} s: {peaks[-1]:.1f} MiB", flush=True)
    for client in clients:
        client.join()
    return sum(counts, collections.Counter()), peaks


def check_reports(lines, counts):
    """Each line is a report's kind and first line. Returns whether they are those that were due."""
    due = {words: counts[path] for path, (_, words) in PATHS.items() if words}
    kinds, seen, false = collections.Counter(), collections.Counter(), collections.Counter()
    for line in lines:
        kind, _, text = line.rstrip().partition("\t")
        kinds[kind] += 1
        words = next((words for words in due if kind == "failure" and words in text), None)
        (seen if words else false)[words or line.rstrip()] += 1
    print("reports by kind:", ", ".join(f"{kind} {count}" for kind, count in kinds.items()))
    for words, count in due.items():
        print(f"  {words}: {seen[words]} of {count}")
    print("false reports:", sum(false.values()))
    for text, count in false.most_common(10):
        print(f"  {count} of {text}")
    return not false and all(seen[words] == count for words, count in due.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lull", default=Path(__file__).resolve().parents[2] / "build/lull")
    parser.add_argument("--periods", type=int, default=10)
    parser.add_argument("--period", type=int, default=60, help="seconds")
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between a client's rounds")
    options = parser.parse_args()
    if options.periods < 2 or options.period < 1 or options.pause < 0:
        parser.error("at least 2 periods of at least 1 second are needed, and a pause of 0 or more")

    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen([options.lull, SERVER], stdout=subprocess.PIPE, stderr=log) as server:
            try:
                counts, peaks = load(server, int(server.stdout.readline()), options)
                time.sleep(1)  # for the last reports
            finally:
                server.kill()
        print(f"{sum(counts[path] for path in PATHS)} requests, {counts['wrong answers']} wrong answers,",
              f"{counts['left']} clients left")
        log.seek(0)
        are_true = check_reports(log, counts)
    growth = peaks[-1] / peaks[1]
    print(f"memory in the last period is {growth:.3f} times that in the second")
    sys.exit(not are_true or counts["wrong answers"] > 0 or growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
