"""Keeps a run on other people's repositories from reaching the hosts that they name."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def offline_environment() -> Iterator[dict[str, str]]:
    """Git may use only local files, and everything else gets a proxy that refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        environment = dict(os.environ, GIT_ALLOW_PROTOCOL="file", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
        yield environment | dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], proxy)
