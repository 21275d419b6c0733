"""The image, Compose, systemd and the release workflow, and what all of deploy/ assumes of the binary."""

import json
import os
import re
import shutil
import signal
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from deployed import CONTROL_TOKEN, DEPLOY, ROOT, Json, program, propose, run, serving, shop

DOCKERFILE = DEPLOY / "image/Dockerfile"
RELEASE = ROOT / ".github/workflows/release.yml"
UNIT = DEPLOY / "systemd/taskgate.service"
COMPOSE = ["--file", DEPLOY / "compose/compose.yaml", "--profile", "agent", "config"]
SECRETS = {"TASKGATE_CONTROL_TOKEN": "token", "SHOP_URL": "https://shop.example.com", "SHOP_KEY": "key"}
PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]


def instructions(word: str) -> list[str]:
    return re.findall(rf"(?m)^{word} (.*)", DOCKERFILE.read_text().replace("\\\n", ""))


def innermost(pid: int) -> int:
    """The last of a chain of processes, each of which has started one other."""
    children = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True).stdout.split()
    return innermost(int(children[0])) if children else pid


def test_every_variable_is_one_that_serve_reads(binary: Path) -> None:
    text = "".join(it.read_text() for it in DEPLOY.rglob("*") if it.is_file())
    # The agent's own variable, which `taskgate task propose` reads.
    used = set(re.findall(r"TASKGATE_[A-Z_]+", text)) - {"TASKGATE_TOKEN"}
    assert {"TASKGATE_STORE", "TASKGATE_POLICY"} <= used
    assert used - set(re.findall(r"TASKGATE_[A-Z_]+", run(binary, "serve", "--help"))) == set()


def test_every_command_that_an_alert_or_the_dashboard_suggests_exists(binary: Path) -> None:
    alerts = (DEPLOY / "monitoring/alerts.yml").read_text()
    commands = re.findall(r"`taskgate ([a-z ]+?)( --[^`]*)?`", alerts)
    assert commands
    for command, flags in commands:
        usage = run(binary, *command.split(), "--help")
        assert all(flag in usage for flag in re.findall(r"--[a-z-]+", flags))


def test_every_policy_loads(binary: Path) -> None:
    policies = [it for it in DEPLOY.rglob("*.yaml") if re.search(r"(?m)^version: 1$", it.read_text())]
    assert run(binary, "check", "--strict", "--no-secrets", *policies).count(": ok") == len(policies) > 0


def test_the_dockerfile_is_clean_and_every_tag_is_this_version() -> None:
    assert run("dockerfile-utils", "lint", DOCKERFILE).strip() == ""
    run("shellcheck", DEPLOY / "image/rootfs.sh", ROOT / ".ci/image")
    assert f"BASE=rust:{PACKAGE['rust-version']}-slim-bookworm" in instructions("ARG")
    files = [ROOT / "docs/guides/deploy.md", *(it for it in DEPLOY.rglob("*") if it.is_file())]
    tags = re.findall(r"taskgate(?::|, newTag: )(\d+\.\d+\.\d+)", "".join(it.read_text() for it in files))
    assert set(tags) == {PACKAGE["version"]}
    assert json.loads((ROOT / "sdk/typescript/package.json").read_text())["version"] == PACKAGE["version"]


def test_the_build_context_has_what_the_crates_need(tmp_path: Path) -> None:
    first, *kept = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    assert first == "*"
    for path in (path for pattern in kept for path in ROOT.glob(pattern.removeprefix("!"))):
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
    run("cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path", tmp_path / "Cargo.toml")
    included = [
        source.parent / name
        for source in tmp_path.glob("**/src/**/*.rs")
        for name in re.findall(r'include_(?:str|bytes)!\((?:concat!\()?"([^"]+)"', source.read_text())
    ]
    assert included and [it for it in included if not it.exists()] == []


def test_the_image_refuses_one_call_and_sends_another(binary: Path, tmp_path: Path) -> None:
    """Buildah builds and runs it with no daemon. It needs root."""
    storage = tmp_path / "storage"
    run(ROOT / ".ci/image", binary, storage)
    buildah = [program("buildah"), "--root", storage / "root", "--runroot", storage / "run"]
    buildah += ["--storage-driver", "vfs"]
    config = json.loads(run(*buildah, "inspect", "--type", "image", "taskgate"))["OCIv1"]["config"]
    container = run(*buildah, "from", "--pull-never", "taskgate").strip()
    data = Path(run(*buildah, "mount", container).strip(), "var/lib/taskgate")
    start = [*buildah, "run", "--isolation", "chroot", "--volume", f"{DEPLOY / 'policy'}:/etc/taskgate:ro"]
    with shop() as (url, received):
        env = {"SHOP_URL": url.replace("127.0.0.1", "localhost"), "SHOP_KEY": "key"}
        env |= {"TASKGATE_LISTEN": "127.0.0.1:0", "TASKGATE_CONTROL": "127.0.0.1:0"}
        env |= {"TASKGATE_CONTROL_TOKEN": CONTROL_TOKEN}
        start += [f"--env={name}={value}" for name, value in env.items()]
        start += [container, "--", *config["Entrypoint"], *config["Cmd"]]
        with serving(start, data, {"TMPDIR": str(tmp_path)}) as guard, ExitStack() as cleanup:
            # Killing Buildah would leave the guard running.
            cleanup.callback(os.kill, innermost(guard.pid), signal.SIGKILL)
            token = guard.control("/v1/tasks", {"kind": "refund", "params": {"order": "A-1"}})["token"]
            assert propose(guard, token, "get_order", {"order": "B-2"})["reason"] == "argument_not_allowed"
            assert propose(guard, token, "get_order", {"order": "A-1"})["result"] == {"total": 25}
    assert received == ["GET /orders/A-1"]
    assert {it.stat().st_uid for it in data.iterdir()} == {65532}


def test_the_release_workflow_is_clean_and_cannot_publish_by_itself() -> None:
    run("actionlint", RELEASE)
    workflow = yaml.safe_load(RELEASE.read_text())
    # YAML 1.1 reads the key `on` as true.
    assert list(workflow[True]) == ["workflow_dispatch"]
    assert workflow[True]["workflow_dispatch"]["inputs"]["draft"]["default"] is False
    assert workflow["permissions"] == {"contents": "read"} and "secrets." not in RELEASE.read_text()
    (writer,) = (job for job in workflow["jobs"].values() if "permissions" in job)
    assert writer["if"] == "inputs.draft" and "--draft" in writer["steps"][-1]["run"]
    assert workflow["env"]["RUSTUP_TOOLCHAIN"] == PACKAGE["rust-version"]


@pytest.fixture(scope="module")
def compose() -> Json:
    return yaml.safe_load(run("docker-compose", *COMPOSE, env=SECRETS))


def test_in_compose_the_agent_shares_a_closed_network_with_the_guard_alone(compose: Json) -> None:
    services = compose["services"]
    assert list(services["agent"]["networks"]) == ["agents"] and compose["networks"]["agents"]["internal"]
    assert {name for name, it in services.items() if "agents" in it["networks"]} == {"agent", "taskgate"}
    assert not SECRETS.keys() & services["agent"]["environment"].keys()

    guard = services["taskgate"]
    control = guard["environment"]["TASKGATE_CONTROL"]
    named = [name for name, it in guard["networks"].items() if control.split(":")[0] in it.get("aliases", [])]
    assert named == ["control"] == list(services["prometheus"]["networks"])
    scrape = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())["scrape_configs"]
    assert [(it["job_name"], it["static_configs"]) for it in scrape] == [
        ("taskgate", [{"targets": [control]}])
    ]


def test_in_compose_every_service_is_confined_and_finds_its_files(compose: Json) -> None:
    for service in compose["services"].values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for bound in filter(lambda it: it["type"] == "bind", service.get("volumes", [])):
            assert bound["read_only"] and Path(bound["source"]).exists()
    guard = compose["services"]["taskgate"]
    assert Path(guard["build"]["context"], guard["build"]["dockerfile"]) == DOCKERFILE
    assert int(guard["stop_grace_period"].removesuffix("s")) > int(guard["environment"]["TASKGATE_GRACE"])


def test_compose_does_not_start_without_a_control_token() -> None:
    refusal = run("docker-compose", *COMPOSE, env=SECRETS | {"TASKGATE_CONTROL_TOKEN": ""}, status=1)
    assert "TASKGATE_CONTROL_TOKEN" in refusal


def test_systemd_takes_the_unit_and_rates_it_well(binary: Path, tmp_path: Path) -> None:
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/taskgate", str(binary)))
    # An unknown key is only a warning, unless the unit's own warnings are made errors.
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    run(*verify)
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)
    unit.write_text(unit.read_text().replace("ProtectHome", "ProtectHouse"))
    assert "ProtectHouse" in run(*verify, status=1)


def test_the_dependencies_have_allowed_licences_and_sources() -> None:
    verdict = run("cargo-deny", "--locked", "check", "licenses", "bans", "sources")
    assert "bans ok, licenses ok, sources ok" in verdict


@pytest.mark.parametrize(
    ("typed", "offered"), [("ser", "serve"), ("serve --fsy", "--fsync"), ("log ver", "verify")]
)
def test_bash_completes_a_command(binary: Path, typed: str, offered: str) -> None:
    script = """
        source <("$1" completions bash)
        read -ra spec <<< "$(complete -p taskgate)"
        COMP_WORDS=(taskgate $2)
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        "${spec[-2]}" taskgate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    assert run("bash", "-c", script, "bash", binary, typed).split() == [offered]
