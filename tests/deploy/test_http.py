"""Who may read what over HTTP, and what they get."""

import os
import pty

import pytest
from programs import SCRIPT_NAME, Home, rows


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("http")) as home:
        home.serve("--allow-host", "Box.example", "--public-url", "https://proxy.example/a/")
        home.send("secret-name", rows(0, 50_000, {12_345: 99.0}))
        yield home


PAGES = ["/", "/run?name=secret-name", "/curve?name=secret-name&from=0&to=9"]


@pytest.mark.parametrize("path", [*PAGES, "/metrics"])
@pytest.mark.parametrize("accept", ["text/html", "application/json"])
def test_needs_a_token(served, path, accept):
    assert served.get(path, Accept=accept)[0] == 200
    for wrong in ["", "Bearer ", f"Bearer {served.token}0"]:
        status, body = served.get(path, Accept=accept, Authorization=wrong)
        assert status == 401
        assert "secret-name" not in body


def test_health_needs_none(served):
    assert served.get("/healthz", Authorization="") == (200, "ok\n")


@pytest.mark.parametrize("path", PAGES)
def test_pages_answer_only_to_their_own_names(served, path):
    for host in ["localhost", "localhost:9", "[::1]", "[::1]:9", "box.example:1", "proxy.example"]:
        assert served.get(path, Host=host)[0] == 200, host
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""]:
        assert served.get(path, Host=host)[0] == 403, host


def test_the_certificate_names_more_hosts(home):
    home.run("optatlas-server", "certificate", "box.example")
    certificate = home.path / "certificate.pem"
    home.serve("--certificate", certificate, "--key", home.path / "key.pem")

    def status(host):
        flags = ["--noproxy", "*", "-so", os.devnull, "-w", "%{http_code}", "--cacert", certificate]
        return home.run("curl", *flags, "-H", f"Host: {host}", home.url)

    assert (status("box.example"), status("other.example")) == ("401", "403")


def test_bad_requests_get_clear_answers(served):
    assert served.get("/", "POST")[0] == 405
    assert served.get("/", Range="bytes=0-99999999")[0] == 416
    assert served.get("/run?name=other")[0] == 404
    assert served.get("/curve?name=secret-name&from=9&to=1")[0] == 400
    widest = served.page(f"/curve?name=secret-name&from={-(2**63)}&to={2**63 - 1}")
    assert max(widest["curve"]["max"]) == 99


def test_thinning_keeps_a_spike_and_zooming_finds_its_step(served):
    whole = served.page("/run?name=secret-name")["run"]["report"]["trace"]["curve"]
    assert len(whole["steps"]) <= 600
    assert max(whole["max"]) == 99
    near = served.page("/curve?name=secret-name&from=12340&to=12349")["curve"]
    assert near["steps"] == [str(step) for step in range(12_340, 12_350)]
    assert near["mean"][5] == 99


def test_a_resume_replaces_what_it_supersedes(served):
    served.send("resumed", rows(0, 300, {250: 99.0}) + rows(200, 260))
    curve = served.page("/curve?name=resumed&from=0&to=400")["curve"]
    assert curve["steps"] == [str(step) for step in range(260)]
    assert max(curve["max"]) < 99


def test_looking_leaves_no_audit_record(served):
    served.page("/run?name=secret-name")
    assert "SERVED" not in served.run("optatlas", "audit", "list", "--json")


def test_a_name_cannot_end_the_data(served):
    served.send(SCRIPT_NAME, rows(0, 10))
    assert served.get("/")[1].count("</script>") == 2


def test_the_link_has_the_read_only_token_and_the_log_has_none(served):
    assert served.run("optatlas-server", "link") == (
        f"https://proxy.example/a/#token={served.token}\n"
    )
    log = served.log.read_text()
    assert "optatlas-server link" in log
    assert served.token not in log
    assert served.run("optatlas-server", "token").strip() not in log


def test_a_terminal_gets_the_link(home):
    screen, terminal = pty.openpty()
    home.serve(stdout=terminal)
    os.close(terminal)
    with open(screen) as lines:
        assert lines.readline() == f"The run pages: {home.url}/#token={home.token}\n"
