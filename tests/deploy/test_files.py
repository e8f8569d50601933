"""The files for tools that need an engine or a cluster to run."""

import json
import re
import shutil

import kubernetes_validate
import pytest
import yaml
from programs import DEPLOY, ROOT


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@needs("docker-compose")
def test_compose_publishes_on_loopback_and_holds_no_password(home):
    command = ["docker-compose", "--profile", "demo", "config", "--format", "json"]
    services = json.loads(home.run(*command, cwd=ROOT))["services"]
    assert set(services) == {"optatlas", "prometheus", "grafana", "demo"}
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    assert "ports" not in services["prometheus"]
    for service in services.values():
        assert not [k for k in service.get("environment", {}) if k.endswith(("PASSWORD", "TOKEN"))]
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (ROOT / volume["source"]).exists()


def test_the_image_gets_every_folder_that_the_build_needs():
    needed = set(
        re.findall(r"^add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text(), re.M)
    )
    assert needed
    assert needed <= set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))


@needs("kustomize")
def test_the_manifests_pass_the_kubernetes_schemas_and_agree_on_the_shards(home):
    manifests = list(yaml.safe_load_all(home.run("kustomize", "build", DEPLOY)))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.34", strict=True)

    specs = {(m["kind"], m["metadata"]["name"]): m.get("spec") for m in manifests}
    shards = {f"optatlas-{n}" for n in range(specs["StatefulSet", "optatlas"]["replicas"])}
    for path in ["kubernetes/targets.yml", "haproxy/buckets.map", "haproxy/haproxy.cfg"]:
        assert set(re.findall(r"optatlas-\d+", (DEPLOY / path).read_text())) == shards, path
    [proxy] = specs["Deployment", "haproxy"]["template"]["spec"]["containers"]
    read = set(re.findall(r'"\$(\w+)', (DEPLOY / "haproxy/haproxy.cfg").read_text()))
    assert {variable["name"] for variable in proxy["env"]} == read


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(home):
    unit = home.path / "optatlas.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/usr/local", str(ROOT / "build")))
    assert unit.name not in home.run("systemd-analyze", "verify", unit, check=False).stderr
