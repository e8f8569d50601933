"""Two shards behind real HAProxy, with the configuration that Kubernetes gets."""

import csv
import json
import shutil

import pytest
from programs import DEPLOY, Home, append, free_address, listens, rows, until

GROUPS = [f"sweep-{n}" for n in range(6)]


class Cluster(Home):
    def start_all(self):
        self.run("optatlas-server", "certificate", "optatlas")
        shutil.copy(self.path / "key.pem", self.path / "certificate.pem.key")
        self.config = shutil.copytree(DEPLOY / "haproxy", self.path / "haproxy")
        # Few enough for any limit on open files.
        config = self.config / "haproxy.cfg"
        config.write_text(config.read_text().replace("maxconn 20000", "maxconn 100"))
        names = ["GRPC_BIND", "PAGES_BIND"]
        names += [f"SHARD_{n}_{port}" for n in (0, 1) for port in ("GRPC", "HTTP")]
        self.env |= {name: free_address() for name in names} | {"SECRETS": str(self.path)}
        self.shards = [self.start_shard(0), self.start_shard(1)]
        self.start_proxy()

    def start_shard(self, n):
        process = self.serve(
            *("--listen", self.env[f"SHARD_{n}_GRPC"], "--http", self.env[f"SHARD_{n}_HTTP"]),
            *("--certificate", self.path / "certificate.pem", "--key", self.path / "key.pem"),
            data=f"shard-{n}",
        )
        self.env["OPTATLAS_SERVER"] = f"tls://{self.env['GRPC_BIND']}"
        return process

    def start_proxy(self):
        self.proxy = self.start("haproxy", "-f", self.config / "haproxy.cfg")
        until(lambda: listens(self.env["GRPC_BIND"]) or self.proxy.poll() is not None)

    def at(self, n):
        return "--server", f"tls://{self.env[f'SHARD_{n}_GRPC']}"

    def groups_on(self, n):
        return {run["settings"].get("group", "") for run in self.runs(*self.at(n)).values()}

    def points(self, group):
        return int(self.runs("--group", group)[group]["activity"]["points"])


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_all()
        yield cluster


def test_a_shard_restarts_mid_stream_and_nothing_is_lost(cluster):
    files = {g: cluster.send(g, rows(0, 500), group=g, follow=True) for g in GROUPS}
    steady, restarted = cluster.groups_on(0), cluster.groups_on(1)
    assert steady
    assert restarted
    assert sorted([*steady, *restarted]) == GROUPS

    for first in range(500, 3000, 100):
        for path in files.values():
            append(path, rows(first, first + 100))
        if first == 1500:
            until(lambda: cluster.points(min(restarted)) > 500)
            cluster.shards[1].kill()
    cluster.shards[1].wait()

    until(lambda: all(cluster.points(group) == 3000 for group in steady))
    assert cluster.run("optatlas", "runs", "--group", min(restarted), check=False).returncode == 1
    cluster.start_shard(1)
    until(lambda: all(cluster.points(group) == 3000 for group in restarted))

    def numbers(text):
        return [(int(r["step"]), float(r["loss"])) for r in csv.DictReader(text.splitlines())]

    for group, path in files.items():
        exported = cluster.run("optatlas", "export", "--run", group, "--group", group)
        assert numbers(exported) == numbers(path.read_text())
    assert (cluster.groups_on(0), cluster.groups_on(1)) == (steady, restarted)
    assert len(cluster.runs(*cluster.at(0))) + len(cluster.runs(*cluster.at(1))) == len(GROUPS)


def test_pinned_groups_stay_when_their_buckets_go_to_another_shard(cluster):
    cluster.send("no-group", rows(0, 9))
    for group in GROUPS:
        cluster.send(group, rows(0, 10), group=group)
    before = cluster.groups_on(0)
    assert {""} < before

    cluster.proxy.kill()
    cluster.proxy.wait()
    listed = cluster.run("optatlas", "runs", "--json", *cluster.at(0))
    pins = cluster.run(DEPLOY / "haproxy/pin-groups", "optatlas-0", input=listed)
    append(cluster.config / "pinned.map", pins)
    buckets = cluster.config / "buckets.map"
    buckets.write_text(buckets.read_text().replace("optatlas-0", "optatlas-1"))
    cluster.start_proxy()

    for group in GROUPS:
        cluster.send(f"{group}-sibling", rows(0, 11), group=group)
        cluster.send(f"new-{group}", rows(0, 12), group=f"new-{group}")
        assert set(cluster.runs("--group", group)) == {group, f"{group}-sibling"}
    assert "no-group" in cluster.runs()
    assert cluster.groups_on(0) == before


def test_each_shards_pages_are_under_its_name(cluster):
    for group in GROUPS:
        cluster.send(group, rows(0, 10), group=group)
    for n in (0, 1):
        body = cluster.run(
            *("curl", "-fsS", "--noproxy", "*", "--cacert", cluster.path / "certificate.pem"),
            *("-H", "@-", f"https://{cluster.env['PAGES_BIND']}/optatlas-{n}/?all"),
            input=f"Authorization: Bearer {cluster.token}\nAccept: application/json\n",
        )
        assert {r["run"]["name"] for r in json.loads(body)["list"]["runs"]} == cluster.groups_on(n)
