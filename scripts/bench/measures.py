"""The ways to take one figure from one process. Each gives a Sample, whose cost is better if less."""
import json
import os
import re
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

CONNECTIONS, LOAD_SECONDS = 64, 2

# What is measured has the last core, and what loads it has the others.
CORES = sorted(os.sched_getaffinity(0))
OWN_CORE, OTHER_CORES = CORES[-1:], CORES[:-1] or CORES

MESSAGE = "Is anybody there?".ljust(64)
LINES = [{"sku": f"item-{i * 37:04}", "count": i % 3 + 1, "cents": i * 199} for i in range(1, 21)]
ORDER = json.dumps({"id": 4711, "lines": LINES}, separators=(",", ":"))
ORDER_REQUEST = (
    "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(ORDER)}\r\n\r\n{ORDER}"
)

# `detail` is a second figure, where a workload has one.
Sample = namedtuple("Sample", "cost detail", defaults=[0])


def on(cores):
    return lambda: os.sched_setaffinity(0, cores)


def run_to_end(command, cores):
    """Returns the process's usage, wall time and output. Its stderr is shown only if it fails."""
    start = time.monotonic()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = subprocess.Popen(command, text=True, preexec_fn=on(cores), **pipes)
    complaint, output = child.stderr.read(), child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed\n{complaint}")
    return usage, time.monotonic() - start, output


def cpu_time(command, _options):
    """The detail is the peak of resident memory, in MiB."""
    usage, _, _ = run_to_end(command, OWN_CORE)
    return Sample(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def wall_time(command, _options):
    return Sample(run_to_end(command, CORES)[1])


def own_time(command, _options):
    """For a program that prints its own seconds. Gives milliseconds."""
    return Sample(1e3 * float(run_to_end(command, OWN_CORE)[2]))


def start_time(command, _options):
    times = []
    for _ in range(101):
        start = time.monotonic()
        subprocess.run(command, check=True)
        times.append(time.monotonic() - start)
    return Sample(1e3 * sorted(times)[50])


# Servers


@contextmanager
def serving(command):
    """Starts a server, and gives its process id and the port that it prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=on(OWN_CORE)) as server:
        try:
            yield server.pid, int(server.stdout.readline() or sys.exit(f"{command} failed"))
        finally:
            server.kill()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cost_of_answers(command, load):
    """The server's microseconds of CPU time for each of the answers that `load(port)` counts.

    The rate would say less, since the client can be the limit.
    """
    with serving(command) as (pid, port):
        before = cpu_seconds(pid)
        answers = load(port)
        return Sample(1e6 * (cpu_seconds(pid) - before) / answers)


def wrk(url):
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{LOAD_SECONDS}s", url]
    report = subprocess.check_output(command, text=True, preexec_fn=on(OTHER_CORES))
    if re.search("Non-2xx|Socket errors", report):
        sys.exit(f"failed requests\n{report}")
    return int(re.search(r"(\d+) requests in", report)[1])


def load_client(options, protocol, message, port, *seconds_and_rate):
    """Returns the count of answers, and their 99th percentile in microseconds."""
    command = [options.load_client, protocol, *map(str, [port, CONNECTIONS, *seconds_and_rate])]
    report = subprocess.check_output(command, input=message.encode(), preexec_fn=on(OTHER_CORES))
    return [int(word) for word in report.split()]


def under_wrk(scheme):
    return lambda command, _: cost_of_answers(command, lambda port: wrk(f"{scheme}://127.0.0.1:{port}/"))


def under_client(protocol, message):
    def measure(command, options):
        return cost_of_answers(
            command, lambda port: load_client(options, protocol, message, port, LOAD_SECONDS)[0]
        )

    return measure


def latency_at_half_rate(command, options):
    """Finds the server's top rate, then offers it half of that. The detail is the rate offered."""
    with serving(command) as (_, port):
        rate = load_client(options, "http", ORDER_REQUEST, port, 1)[0] // 2
        _, latency = load_client(options, "http", ORDER_REQUEST, port, LOAD_SECONDS, rate)
    return Sample(latency / 1e3, rate)
