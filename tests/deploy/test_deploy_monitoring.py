"""The alerts and the dashboard, against a real Prometheus that scrapes a real guard."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import harness
import pytest
import yaml
from deployed import DEPLOY, ROOT, WEB, Json, process, program, propose, run, serving, shop, valkey

MONITORING = DEPLOY / "monitoring"
GROUPS = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for group in GROUPS for rule in group["rules"]}
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel["targets"]]

Query = Callable[[str], list[Json]]


def as_grafana_sends(expression: str) -> str:
    return expression.replace("$job", "taskgate").replace("$__rate_interval", "5m").replace("$__range", "1h")


def test_promtool_passes_the_cases_and_each_alert_has_one_that_fires_and_one_that_does_not() -> None:
    assert "SUCCESS" in run("promtool", "test", "rules", MONITORING / "alerts.test.yml")
    tests = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    cases = {(it["alertname"], bool(it["exp_alerts"])) for test in tests for it in test["alert_rule_test"]}
    assert cases == {(name, fires) for name in ALERTS for fires in (True, False)}


@pytest.mark.parametrize("gauge", ["taskgate_tasks_open", "taskgate_approvals_pending"])
def test_open_tasks_are_not_added_up_across_replicas(gauge: str) -> None:
    uses = [it for it in [*ALERTS.values(), *(it["expr"] for it in TARGETS)] if gauge in it]
    assert uses and all(it.startswith("sum by (instance) (") for it in uses)


def keep_busy(guard: harness.Guard) -> None:
    task = guard.control("/v1/tasks", {"kind": "work"})
    outcomes = [propose(guard, task["token"], it)["outcome"] for it in ("read", "break", "hang", "ask")]
    assert outcomes == ["completed", "failed", "unknown", "pending"]
    assert propose(guard, task["token"], "check", 1)["outcome"] == "completed"
    assert propose(guard, task["token"], "lost", 1)["reason"] == "fact_unavailable"
    headers = {"Authorization": f"Bearer {task['token']}"}
    assert WEB.get(f"{guard.agent_url}/llm/model/v1/models", headers=headers).is_success
    approval = propose(guard, task["token"], "ask")["approval"]
    guard.control(f"/v1/approvals/{approval}", {"approve": True})
    guard.control(f"/v1/tasks/{task['id']}/close", {})


@pytest.fixture(scope="module")
def query(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Query]:
    """Prometheus has Compose's configuration, but for its pace and the guard's address."""
    folder = tmp_path_factory.mktemp("monitoring")
    with ExitStack() as stack:
        url, _ = stack.enter_context(shop())
        routes = {"read": "/", "break": "/broken", "hang": "/silent"}
        policy = {
            "version": 1,
            "upstreams": {"shop": {"http": url}, "model": {"openai": url}},
            "tools": {name: {"upstream": "shop", "request": f"POST {path}"} for name, path in routes.items()}
            | {"ask": {}, "check": {}, "lost": {}},
            "facts": {"lost": {"upstream": "shop", "request": "GET /broken"}},
            "tasks": {
                "work": {
                    "allow": {
                        "read": {},
                        "break": {},
                        "hang": {},
                        "ask": {"approve": True},
                        "check": {"args": {"value": {"is": 2}}},
                        "lost": {"args": "any", "verify": {"value": {"fact": "lost"}}},
                    }
                }
            },
        }
        (folder / "policy.yaml").write_text(json.dumps(policy))
        serve = [binary, "serve", "--policy", folder / "policy.yaml", "--data", folder / "data"]
        env = {"TASKGATE_OFF": "permission", "TASKGATE_STORE": stack.enter_context(valkey(folder))}
        guard = stack.enter_context(serving(serve, folder / "data", env))

        config = (DEPLOY / "compose/prometheus.yml").read_text().replace("15s", "1s")
        config = config.replace("taskgate-control:8081", guard.control_url.removeprefix("http://"))
        (folder / "prometheus.yml").write_text(config)
        shutil.copy(MONITORING / "alerts.yml", folder)
        assert f"{len(ALERTS)} rules found" in run("promtool", "check", "config", folder / "prometheus.yml")
        port = harness.free_port()
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=warn"]
        command = [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
        stack.enter_context(process(command, cwd=folder))
        harness.wait_for(lambda: harness.is_listening(port), "prometheus")
        harness.wait_for(lambda: WEB.get(f"http://127.0.0.1:{port}/-/ready").is_success, "prometheus")

        def ask(expression: str) -> list[Json]:
            reply = WEB.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression})
            assert reply.is_success, f"{expression}: {reply.text}"
            return reply.json()["data"]["result"]

        # A rate takes two samples, and a series with labels starts with its first use.
        for rounds in (1, 2):
            keep_busy(guard)
            seen = f"sum(taskgate_tasks_total) == {rounds}"
            harness.wait_for(lambda seen=seen: bool(ask(seen)), "scraping")
        yield ask


def test_every_selector_finds_a_series_that_the_guard_serves(query: Query) -> None:
    text = " ".join([*ALERTS.values(), *(as_grafana_sends(it["expr"]) for it in TARGETS)])
    selectors = set(re.findall(r"\btaskgate_\w+(?:\{[^}]*\})?", text))
    # That one takes an MCP server that changes, so only its spelling is checked.
    assert {it for it in selectors if not query(it)} == {'taskgate_calls_total{reason="tool_changed"}'}
    assert "`tool_changed`" in (ROOT / "docs/reference/policy.md").read_text()


def test_every_panel_has_data_with_the_labels_of_its_legend(query: Query) -> None:
    for target in TARGETS:
        series = query(as_grafana_sends(target["expr"]))
        assert series and all(it["value"][1] != "NaN" for it in series), target
        legend = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
        assert all(it["metric"].keys() == legend for it in series), target


def test_the_panels_on_people_show_one_question_for_each_task_and_a_quick_decision(query: Query) -> None:
    def value(title: str) -> float:
        [panel] = [it for it in PANELS if it["title"] == title]
        return float(query(as_grafana_sends(panel["targets"][0]["expr"]))[0]["value"][1])

    assert value("Questions for each task") == pytest.approx(1)
    assert value("Tasks that asked nobody") == 0
    assert 0 < value("Time to a person's decision") < 60


def test_the_alerts_see_what_went_wrong_and_nothing_else(query: Query) -> None:
    assert {name for name, expression in ALERTS.items() if query(expression)} == {
        "TaskgateRefusedCallRan",
        "TaskgateGateOff",
        "TaskgateCallUnknown",
        "TaskgateToolsFailing",
        "TaskgateFactUnavailable",
    }
    firing = 'ALERTS{alertname="TaskgateRefusedCallRan", alertstate="firing"}'
    harness.wait_for(lambda: bool(query(firing)), "the alert")
