import os
import signal
import subprocess

import optatlas
from support import Server, attempt, eventually


def failures():
    done = attempt("doctor")
    lines = [line.split(maxsplit=2) for line in done.stdout.splitlines()]
    failed = {check: text for check, verdict, text in lines if verdict != "ok"}
    assert done.returncode == bool(failed)
    return failed


def test_a_sound_setup_and_then_each_token_fault(server, monkeypatch):
    assert failures() == {}
    read_only = subprocess.check_output(["optatlas-server", "token", "--read-only"], text=True)
    for token, cause in [("wrong", "refused the token"), (read_only, "read-only")]:
        monkeypatch.setenv("OPTATLAS_TOKEN", token)
        assert list(failures()) == ["token"] and cause in failures()["token"]


def test_addresses(server, monkeypatch):
    server.process.send_signal(signal.SIGSTOP)
    assert list(failures()) == ["server"]
    server.kill()
    assert list(failures()) == ["address"]
    monkeypatch.setenv("OPTATLAS_SERVER", "no-port")
    assert "HOST:PORT" in failures()["address"]


def test_certificates(tmp_path, monkeypatch):
    subprocess.run(["optatlas-server", "certificate"], check=True)
    subprocess.run(
        ["optatlas-server", "certificate"], env=os.environ | {"OPTATLAS_DIR": "other"}, check=True
    )
    server = Server()
    server.start("--certificate", "home/certificate.pem", "--key", "home/key.pem", wait=False)
    try:
        monkeypatch.setenv("OPTATLAS_SERVER", "tls://" + os.environ["OPTATLAS_SERVER"])
        eventually(lambda: failures() == {})
        with optatlas.start("run") as run:
            run.log(0, loss=1.0)
        assert not run.journal.exists()
        (tmp_path / "junk.pem").write_text("junk")
        for path, cause in [("other/certificate.pem", "TLS"), ("junk.pem", "no PEM")]:
            monkeypatch.setenv("OPTATLAS_CA", path)
            assert list(failures()) == ["certificate"] and cause in failures()["certificate"]
    finally:
        server.kill()


def test_journals(server):
    with optatlas.start("run", offline=True) as run:
        run.log(0, loss=1.0)
        assert "1 in use" in attempt("doctor").stdout
    assert "1 undelivered" in attempt("doctor").stdout
    run.journal.write_bytes(run.journal.read_bytes().replace(b'"run"', b'"ruin"'))
    assert "damaged" in failures()["journals"]
