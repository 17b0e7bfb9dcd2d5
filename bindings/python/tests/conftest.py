"""Every test uses the default feed on loopback, so .ci/bindings runs them in a network namespace of their own."""

import os
import subprocess

import pytest

import tickcast


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rings").mkdir()
    monkeypatch.setenv("TICKCAST_RING_DIR", str(tmp_path / "rings"))


@pytest.fixture
def command():
    """Runs the tickcast command that TICKCAST names, and gives its output."""
    return lambda *words: subprocess.run([os.environ["TICKCAST"], *words], check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture
def publish():
    """Opens publishers with small rings, which stay after their end only as long as they are told to."""
    opened = []

    def open_one(**options):
        opened.append(tickcast.publish(**{"linger": 0, "ring_bytes": 1 << 20} | options))
        return opened[-1]

    yield open_one
    for publisher in opened:
        publisher.close()
