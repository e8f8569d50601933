"""The metrics, the rules and the dashboards, with real Prometheus."""

import json
import math
import re
import shutil
import sys
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import jsonschema
import pytest
import yaml
from programs import DEPLOY, ROOT, Home, append, free_address, listens, rows, spike, until

HERE = Path(__file__).parent
BOARDS = {
    path.name: json.loads(path.read_text()) for path in (DEPLOY / "grafana/dashboards").iterdir()
}
ODD_NAME = 'a"} 1 \\ <b>é'
BROKEN = rows(0, 900, dict.fromkeys(range(700, 900), math.nan))


class Monitored(Home):
    """What docker-compose.yml starts, but for Grafana, and scraped more often."""

    def start_all(self):
        shared = self.path / "shared"
        for folder in ["for-prometheus", "for-grafana"]:
            (shared / folder).mkdir(parents=True)
        self.env |= {"OPTATLAS_SHARED": str(shared), "OPTATLAS_HOSTS": "optatlas"}
        self.tls = ["--certificate", self.path / "certificate.pem", "--key", self.path / "key.pem"]
        self.serve(*self.tls, "--refresh-seconds", "1", program=DEPLOY / "docker/entrypoint")

        (self.path / "optatlas").symlink_to(shared / "for-prometheus")
        folder = shutil.copytree(DEPLOY / "prometheus", self.path / "prometheus")
        self.instance = self.url.removeprefix("https://")
        (folder / "targets.yml").write_text(json.dumps([{"targets": [self.instance]}]))
        self.config = folder / "prometheus.yml"
        self.config.write_text(self.config.read_text().replace("15s", "500ms"))
        self.prometheus = free_address()
        self.start(
            "prometheus",
            f"--config.file={self.config}",
            f"--storage.tsdb.path={self.path / 'tsdb'}",
            f"--web.listen-address={self.prometheus}",
        )
        until(lambda: listens(self.prometheus))

    def ask(self, path, **query):
        url = f"http://{self.prometheus}/api/v1/{path}?{urlencode(query)}"
        with build_opener(ProxyHandler({})).open(url) as response:
            return json.load(response)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    with Monitored(tmp_path_factory.mktemp("monitored")) as home:
        home.start_all()
        home.file = home.send("live", rows(0, 2000), group="sweep", follow=True)
        home.send(ODD_NAME, BROKEN, group="sweep", follow=True)
        until(lambda: home.query("count(optatlas_run_phase) == 2"))
        yield home


def expressions(board):
    for panel in board["panels"]:
        yield from (target["expr"] for target in panel["targets"])
    yield from (annotation["expr"] for annotation in board["annotations"].get("list", []))


def test_every_query_of_every_dashboard_returns_data(monitored):
    values = {
        "$group": "sweep",
        "$shard": monitored.instance,
        "${shard:doublequote}": f'"{monitored.instance}"',
        "${run:doublequote}": '"live"',
        "$__rate_interval": "1m",
        "$__interval": "15s",
    }

    def filled(text):
        return re.sub(r"\$\{.*?\}|\$\w+", lambda name: values[name[0]], text)

    def has_data(expression):
        return any(r["value"][1] != "NaN" for r in monitored.query(filled(expression)))

    append(monitored.file, rows(2000, 3000, spike(2500)))
    waiting = {expression for board in BOARDS.values() for expression in expressions(board)}
    assert len(waiting) > 50
    deadline = time.monotonic() + 30
    while waiting and time.monotonic() < deadline:
        waiting = {expression for expression in waiting if not has_data(expression)}
    assert waiting == set()

    for board in BOARDS.values():
        for variable in board["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert monitored.query(filled(series))[0]["metric"][label]
    # A tally gives 0 even if its metric is misspelt.
    named = set(re.findall(r"optatlas_\w+", json.dumps(BOARDS)))
    named |= set(re.findall(r"optatlas_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert named <= set(monitored.ask("label/__name__/values"))


def test_a_broken_run_raises_an_alert_that_links_to_its_page(monitored):
    [alert] = until(lambda: monitored.ask("alerts")["alerts"])
    assert alert["labels"]["alertname"] == "OptatlasRunNotRecovering"
    assert (alert["labels"]["run"], alert["labels"]["group"]) == (ODD_NAME, "sweep")
    assert alert["labels"]["page"] == f"{monitored.url}/run?name={monitored.runs()[ODD_NAME]['id']}"


def test_the_entrypoint_keeps_its_secrets_and_shares_only_what_is_needed(monitored):
    def shared():
        return {p.name: p.read_text() for p in (monitored.path / "shared").glob("*/*")}

    first = shared()
    assert set(first) == {"read-token", "certificate.pem", "password"}
    assert first["read-token"].strip() == monitored.token
    assert re.fullmatch("[0-9a-f]{32}\n", first["password"])
    assert first["password"].strip() not in monitored.log.read_text()
    monitored.run(DEPLOY / "docker/entrypoint", "--help")
    assert shared() == first


def test_promtool_accepts_the_metrics_and_the_docs_list_them(home):
    home.serve()
    home.send(ODD_NAME, rows(0, 500), follow=True)
    metrics = home.get("/metrics")[1]
    home.run("promtool", "check", "metrics", input=metrics)
    docs = (ROOT / "docs/monitoring.md").read_text()
    assert [m for m in re.findall(r"# TYPE optatlas_(\w+)", metrics) if f"`{m}`" not in docs] == []


def test_under_the_cap_runs_in_trouble_come_first(home):
    server = home.serve("--max-exported-runs", "2")
    home.send("done", rows(0, 300))
    for name, text in [("old", rows(0, 301)), ("new", rows(0, 302)), ("broken", BROKEN)]:
        home.send(name, text, follow=True)
    metrics = home.get("/metrics")[1]
    assert set(re.findall(r'run="(\w+)"', metrics)) == {"broken", "old"}
    assert "optatlas_unexported_runs 2\n" in metrics

    server.kill()
    server.wait()
    home.serve("--max-exported-runs", "1")
    assert set(re.findall(r'run="(\w+)"', home.get("/metrics")[1])) == {"broken"}


def test_the_rules_pass_their_unit_tests(home):
    home.run("promtool", "test", "rules", HERE / "alerts_test.yml")


def test_alertmanager_gathers_a_sweep_into_one_message(home):
    config = DEPLOY / "prometheus/alertmanager.yml"
    home.run("amtool", "check-config", config)
    # The same routes, to a receiver that sends nothing.
    quiet = yaml.safe_load(config.read_text()) | {"receivers": [{"name": "team"}]}
    (home.path / "quiet.yml").write_text(json.dumps(quiet))
    address = free_address()
    home.start(
        shutil.which("prometheus-alertmanager") or "alertmanager",
        f"--config.file={home.path / 'quiet.yml'}",
        f"--storage.path={home.path}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    )
    until(lambda: listens(address))
    for labels in ["A run=1 group=s", "A run=2 group=s", "B run=3 group=s", "A run=4", "A run=5"]:
        home.run("amtool", f"--alertmanager.url=http://{address}", "alert", "add", *labels.split())

    def sizes():
        with build_opener(ProxyHandler({})).open(f"http://{address}/api/v2/alerts/groups") as reply:
            return sorted(len(group["alerts"]) for group in json.load(reply))

    until(lambda: sum(sizes()) == 5)
    assert sizes() == [1, 1, 3]


def test_the_dashboards_are_what_the_generator_writes(home):
    home.run(sys.executable, DEPLOY / "grafana/generate.py", home.path)
    assert {p.name: json.loads(p.read_text()) for p in home.path.glob("*.json")} == BOARDS


def test_the_dashboards_pass_grafanas_schema(home):
    schema = json.loads(home.run("node", HERE / "grafana_schema.js"))
    # An annotation also holds the options of its data source.
    schema["definitions"]["AnnotationQuery"]["additionalProperties"] = True
    for board in BOARDS.values():
        jsonschema.validate(board, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(board | {"panels": [{"type": "stat", "gridPos": "top"}]}, schema)
