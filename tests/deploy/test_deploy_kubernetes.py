"""The manifests, as kustomize builds them. No cluster runs them."""

import re
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import harness
import kubernetes_validate
import pytest
from deployed import WEB, Json, containers, manifests, pod, process, program, propose, run, serving, shop

BUILDS = ["sidecar", "gateway", "gateway-tls"]
GUARDS = [("sidecar", "agent"), ("gateway", "taskgate"), ("gateway-tls", "taskgate")]
NAME = "app.kubernetes.io/name"

# Pods that the manifests do not make, by namespace and labels. None is an address outside the cluster.
OTHERS = {
    "host": ("app", {"taskgate/role": "host"}),
    "neighbour of the host": ("app", {}),
    "prometheus": ("monitoring", {NAME: "prometheus"}),
    "tool": ("tools", {}),
    "dns": ("kube-system", {"k8s-app": "kube-dns"}),
    "system": ("kube-system", {}),
    "stranger": ("default", {"taskgate/role": "host", NAME: "taskgate"}),
    "outside": None,
}
PORTS = [53, 443, 6379, 8000, 8080, 8081, 8443]
Place = tuple[str, dict[str, str]] | None


def of_kind(build: str, kind: str) -> list[Json]:
    return [it for it in manifests(build) if it["kind"] == kind]


def selects(selector: Json, labels: dict[str, str]) -> bool:
    assert selector.keys() <= {"matchLabels"}, "this model knows no expressions"
    return selector.get("matchLabels", {}).items() <= labels.items()


def is_peer(peer: Json, home: str, place: Place) -> bool:
    assert "ipBlock" not in peer, "this model knows no addresses"
    if place is None:
        return False
    namespace, labels = place
    spaces = peer.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": home}})
    return selects(spaces, {"kubernetes.io/metadata.name": namespace}) and selects(
        peer.get("podSelector", {}), labels
    )


def lets(build: str, place: Place, direction: str, other: Place, port: int) -> bool:
    """A pod that no policy selects is open. Otherwise some rule must fit, and an empty list fits all."""
    specs = [
        it["spec"]
        for it in of_kind(build, "NetworkPolicy")
        if place and it["metadata"]["namespace"] == place[0]
        if direction in it["spec"]["policyTypes"] and selects(it["spec"]["podSelector"], place[1])
    ]
    side = "from" if direction == "Ingress" else "to"
    return not specs or any(
        (not rule.get(side) or any(is_peer(peer, place[0], other) for peer in rule[side]))
        and (not rule.get("ports") or any(it["port"] == port for it in rule["ports"]))
        for spec in specs
        for rule in spec.get(direction.lower(), [])
    )


def connections(build: str, more: dict[str, Place]) -> set[tuple[str, str, int]]:
    """All that may be made to or from the manifests' own pods and `more`."""
    ours = more | {
        it["metadata"]["name"]: (it["metadata"]["namespace"], it["spec"]["template"]["metadata"]["labels"])
        for it in of_kind(build, "StatefulSet")
    }
    places = OTHERS | ours
    return {
        (source, target, port)
        for source, target, port in product(places, places, PORTS)
        if source in ours or target in ours
        if lets(build, places[source], "Egress", places[target], port)
        and lets(build, places[target], "Ingress", places[source], port)
    }


@pytest.mark.parametrize("build", ["gateway", "gateway-tls"])
@pytest.mark.parametrize("labels", [{}, {NAME: "taskgate", "taskgate/role": "host"}])
def test_an_agent_reaches_only_the_agents_listener_whatever_its_labels(build: str, labels: Json) -> None:
    assert connections(build, {"agent": ("agents", labels), "stray": ("taskgate", {})}) == {
        ("agent", "taskgate", 8080),
        ("agent", "dns", 53),
        *(("host", "agent", port) for port in PORTS),
        ("host", "taskgate", 8081),
        ("prometheus", "taskgate", 8081),
        ("taskgate", "valkey", 6379),
        ("taskgate", "tool", 8443),
        ("taskgate", "dns", 53),
    }


def test_a_sidecars_pod_reaches_only_the_tools() -> None:
    assert connections("sidecar", {"stray": ("guarded-agent", {})}) == {
        ("host", "agent", 8000),
        ("host", "agent", 8081),
        ("prometheus", "agent", 8081),
        ("agent", "tool", 8443),
        ("agent", "dns", 53),
    }


def test_the_agent_shares_no_secret_volume_or_user_with_its_sidecar() -> None:
    spec = pod("sidecar", "agent")
    guard, agent = containers(spec)["taskgate"], containers(spec)["agent"]
    assert guard in spec["initContainers"] and guard["restartPolicy"] == "Always"
    assert {"name": "TASKGATE_LISTEN", "value": "127.0.0.1:8080"} in guard["env"]
    assert "envFrom" not in agent and not any("valueFrom" in it for it in agent["env"])
    assert not {it["name"] for it in guard["volumeMounts"]} & {it["name"] for it in agent["volumeMounts"]}
    assert guard["securityContext"]["runAsUser"] != agent["securityContext"]["runAsUser"]
    assert spec["shareProcessNamespace"] is False


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_the_manifests_fit_the_apis_schemas(build: str, version: str) -> None:
    assert {kubernetes_validate.validate(it, version, strict=True) for it in manifests(build)} == {version}


@pytest.mark.parametrize("build", BUILDS)
def test_every_pod_is_confined_and_finds_its_volumes_and_services(build: str) -> None:
    levels = [it["metadata"]["labels"] for it in of_kind(build, "Namespace")]
    assert {it["pod-security.kubernetes.io/enforce"] for it in levels} == {"restricted"}
    maps = {(it["metadata"]["namespace"], it["metadata"]["name"]) for it in of_kind(build, "ConfigMap")}
    ports = set()
    for stateful in of_kind(build, "StatefulSet"):
        spec = stateful["spec"]["template"]["spec"]
        assert spec["automountServiceAccountToken"] is False
        assert spec["securityContext"]["runAsNonRoot"]
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        for volume in filter(lambda it: "configMap" in it, spec["volumes"]):
            assert (stateful["metadata"]["namespace"], volume["configMap"]["name"]) in maps
        claims = [it["metadata"] for it in stateful["spec"]["volumeClaimTemplates"]]
        volumes = {it["name"] for it in spec["volumes"] + claims}
        for container in containers(spec).values():
            context = container["securityContext"]
            assert context["allowPrivilegeEscalation"] is False and context["readOnlyRootFilesystem"]
            assert context["capabilities"] == {"drop": ["ALL"]}
            assert container["resources"]["limits"]["memory"]
            assert {it["name"] for it in container["volumeMounts"]} <= volumes
            app = stateful["spec"]["template"]["metadata"]["labels"][NAME]
            ports |= {(app, it[key]) for it in container["ports"] for key in ("name", "containerPort")}
    for service in of_kind(build, "Service"):
        for port in service["spec"]["ports"]:
            assert (service["spec"]["selector"][NAME], port.get("targetPort", port["port"])) in ports


@pytest.mark.parametrize(("build", "name"), GUARDS)
def test_a_guard_has_time_to_stop_and_is_probed_in_its_listeners_scheme(build: str, name: str) -> None:
    spec = pod(build, name)
    guard = containers(spec)["taskgate"]
    env = {it["name"]: it.get("value") for it in guard["env"]}
    pause = guard.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
    assert spec["terminationGracePeriodSeconds"] >= pause + int(env["TASKGATE_GRACE"]) + 5
    probes = [guard[f"{it}Probe"]["httpGet"] for it in ("startup", "liveness", "readiness")]
    assert [it["path"] for it in probes] == ["/healthz", "/healthz", "/readyz"]
    scheme = "HTTPS" if "TASKGATE_CONTROL_TLS_CERT" in env else "HTTP"
    assert {(it["port"], it.get("scheme", "HTTP")) for it in probes} == {("control", scheme)}


def expanded(text: str, env: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], text)


def environment(container: Json) -> dict[str, str]:
    """As the kubelet makes it, with each key of the Secret holding its own name."""
    env: dict[str, str] = {}
    for it in container["env"]:
        secret = it.get("valueFrom", {}).get("secretKeyRef")
        env[it["name"]] = f"secret-{secret['key']}" if secret else expanded(it["value"], env)
    return env


def test_two_replicas_and_the_store_work_with_the_manifests_settings(binary: Path, tmp_path: Path) -> None:
    for config in of_kind("gateway", "ConfigMap"):
        for name, text in config["data"].items():
            (tmp_path / name).write_text(text.replace("dir /data", f"dir {tmp_path}"))
    store, port = containers(pod("gateway", "valkey"))["valkey"], harness.free_port()
    secret = environment(store)
    name, *args = [expanded(it, secret).replace("/etc/valkey", str(tmp_path)) for it in store["command"]]
    client, *probe = store["readinessProbe"]["exec"]["command"]

    with ExitStack() as stack:
        stack.enter_context(process([program(name), *args, "--bind", "127.0.0.1", "--port", port]))
        harness.wait_for(lambda: harness.is_listening(port), "valkey")
        assert run(client, "-p", port, *probe, env=secret) == "PONG\n"
        assert "NOAUTH" in run(client, "-p", port, *probe, status=1)
        for key, value in {
            "appendonly": "yes",
            "appendfsync": "always",
            "maxmemory-policy": "noeviction",
        }.items():
            assert run(client, "-p", port, "config", "get", key, env=secret).split() == [key, value]

        url, received = stack.enter_context(shop())
        env = environment(containers(pod("gateway", "taskgate"))["taskgate"]) | {"SHOP_URL": url}
        env["TASKGATE_STORE"] = env["TASKGATE_STORE"].replace("@valkey:6379", f"@127.0.0.1:{port}")
        serve = [binary, "serve", "--policy", tmp_path / "policy.yaml", "--data"]
        one, two = (stack.enter_context(serving([*serve, tmp_path / it], tmp_path / it, env)) for it in "ab")

        assert WEB.get(f"{two.control_url}/readyz").status_code == 200
        token = one.control("/v1/tasks", {"kind": "refund", "params": {"order": "A-1"}})["token"]
        refund = {"order": "A-1", "amount": 25}
        assert propose(two, token, "refund", refund).get("outcome") == "completed"
        assert propose(one, token, "refund", refund)["reason"] == "budget_spent"
        assert received.count("POST /refunds") == 1
