"""The base class of servers that run as a subprocess, and helpers for ports, HTTP and polling."""

import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

HOST = "127.0.0.1"
# Below Linux's ephemeral range (32768 and up), so that no outgoing connection takes a stopped server's port.
SERVER_PORTS = range(15000, 32000)
MAX_PORT_ATTEMPTS = 100
# The timeouts are chosen by hand, with headroom for a loaded machine.
START_TIMEOUT_SECONDS = 180
STOP_TIMEOUT_SECONDS = 60
HTTP_TIMEOUT_SECONDS = 60
WAIT_TIMEOUT_SECONDS = 120
LOG_TAIL_CHARACTERS = 3000

_NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_allocated_ports = set()


class ServiceUnavailableError(Exception):
    """A required program is not installed. A server that is installed but fails raises another exception."""


class Server:
    """A subprocess with a temporary working directory. A restart reuses the data and the ports.

    Subclasses implement `build_command` and `is_ready`.
    """

    stop_signal = signal.SIGTERM

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix=f"driftwire-{type(self).__name__.lower()}-"))
        self.log_path = self.directory / "server.log"
        self.process = None
        self.subprocess_options = {}

    def build_command(self):
        raise NotImplementedError

    def is_ready(self):
        raise NotImplementedError

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Start the process unless it is running, and wait until it is ready."""
        if not self.is_running():
            with self.log_path.open("ab") as log_file:
                self.process = subprocess.Popen(
                    self.build_command(),
                    cwd=self.directory,
                    stdin=subprocess.DEVNULL,
                    stdout=log_file,
                    stderr=log_file,
                    **self.subprocess_options,
                )
        name = type(self).__name__
        wait_until(lambda: not self.is_running() or self.is_ready(), f"{name} to start", START_TIMEOUT_SECONDS)
        if not self.is_running():
            raise RuntimeError(f"{name} exited:\n{self.read_log_tail()}")

    def stop(self):
        if self.is_running():
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self):
        if self.is_running():
            self.process.kill()
            self.process.wait()

    def read_log_tail(self):
        return self.log_path.read_text()[-LOG_TAIL_CHARACTERS:]

    def run_setup_command(self, *command):
        result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True, **self.subprocess_options)
        if result.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")

    def close(self):
        self.kill()  # the data is deleted next, so a graceful shutdown would only cost time
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()


def find_program(name):
    path = shutil.which(name)
    if path is None:
        raise ServiceUnavailableError(f"{name} is not installed")
    return path


def find_free_port():
    """Return a free loopback port that no earlier call has returned."""
    for port in random.SystemRandom().sample(SERVER_PORTS, MAX_PORT_ATTEMPTS):
        if port not in _allocated_ports and is_port_free(port):
            _allocated_ports.add(port)
            return port
    raise RuntimeError(f"no free port on {HOST} after {MAX_PORT_ATTEMPTS} attempts")


def is_port_free(port):
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def open_url(url):
    """Send a GET request to a loopback server, ignoring proxy variables."""
    return _NO_PROXY_OPENER.open(url, timeout=HTTP_TIMEOUT_SECONDS)


def fetch_text(url):
    with open_url(url) as response:
        return response.read().decode()


def is_responding(url):
    try:
        fetch_text(url)
    except OSError:
        return False
    return True


def wait_until(condition, description="a condition", timeout_seconds=WAIT_TIMEOUT_SECONDS, poll_seconds=0.1):
    """Poll `condition()`, and return its first truthy value.

    `description` goes into the `TimeoutError`. It is a string, or a function that is called on timeout to build one.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            text = description() if callable(description) else description
            raise TimeoutError(f"timed out after {timeout_seconds} s waiting for {text}")
        time.sleep(poll_seconds)
    return value
