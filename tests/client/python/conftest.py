import os

import pytest

from support import ROOT, Server, free_port

# Before any framework is imported.
os.environ.update(
    KERAS_BACKEND="torch",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",
    GLOO_SOCKET_IFNAME="lo",
)


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """Each test has a home, and an address at which no server is until it starts one."""
    for name in list(os.environ):
        if name.startswith(("OPTATLAS_", "SLURM_", "OMPI_", "PMI")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPTATLAS_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("OPTATLAS_SERVER", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python"))
    monkeypatch.setenv("PATH", str(ROOT / "build/bin"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(own_environment):
    server = Server()
    server.start()
    yield server
    server.kill()
