"""Tasks, proposals, approvals, and the settings for the other front doors."""

import asyncio
import pickle
import pprint
import threading

import anthropic
import openai
import pytest
from agents.mcp import MCPServerStreamableHttp
from opentelemetry.sdk.trace import TracerProvider

import taskgate
from taskgate import ApprovalPending, Refused, TaskgateError, ToolFailed


def raised(kind, function, *args, **kwargs):
    with pytest.raises(kind) as caught:
        function(*args, **kwargs)
    return caught.value


def test_params_facts_and_subject_reach_the_gates(guard):
    subject = {"id": "u1", "email": "ann@example.com"}
    with guard.task(
        "quote", params={"item": "mug"}, facts={"limit": 10}, subject=subject, ttl_seconds=60
    ) as task:
        call = {"item": "mug", "amount": 11, "to": "ann@example.com"}
        refusal = raised(Refused, task.propose, "price", call)
        assert (refusal.gate, refusal.reason, refusal.attempts_left) == ("reference", "contradicted", 1)
        assert refusal.allowed == ["price"] and str(refusal) == refusal.message
        task.propose("price", call | {"amount": 10})
    outcome = task.outcome()
    assert (outcome.status, outcome.subject, outcome.calls.blocked) == ("completed", subject, 1)
    assert raised(TaskgateError, task.propose, "price", call).code == "unauthorized"


def test_a_handoff_is_passed_on(guard):
    with guard.task("quote", params={"item": "mug"}) as task:
        refusals = [raised(Refused, task.propose, "send") for _ in range(3)]
    assert [it.handoff for it in refusals] == [None, "A person will take over.", "A person will take over."]
    assert (refusals[2].gate, refusals[2].reason) == (None, "task_handed_off")
    copy = pickle.loads(pickle.dumps(refusals[0]))
    assert (type(copy), copy.reason, str(copy)) == (Refused, "action_not_allowed", str(refusals[0]))


def test_a_task_that_does_not_fit_the_policy_is_an_error(guard):
    error = raised(TaskgateError, guard.task, "suport")
    assert error.code == "invalid_task" and "suport" in error.message


def test_a_task_in_place_of_its_id_is_an_error_and_not_an_empty_list(guard, task):
    assert "task.id" in str(raised(TypeError, guard.approvals, task=task))


def test_the_host_has_the_last_word_on_completion(guard):
    with guard.task("support") as task:
        assert task.close(completed=True).status == "completed"
    assert raised(TaskgateError, task.close, completed=False).code == "already_closed"


def test_a_task_that_was_closed_elsewhere_leaves_its_block_quietly(guard):
    with guard.task("support") as task:
        guard.attach(id=task.id, token=task.token).close(completed=True)
    assert task.outcome().status == "completed"


def test_messages_are_added_and_replaced(task):
    task.add_message("And to bob@example.com")
    task.propose("send", {"to": "ann@example.com"})
    task.propose("send", {"to": "bob@example.com"})
    task.add_message("No, only to bob@example.com", replace=True)
    assert raised(Refused, task.propose, "send", {"to": "ann@example.com"}).reason == "argument_not_allowed"


def test_a_call_goes_upstream_with_the_users_secret_and_once_for_a_key(task, mock):
    results = [task.propose("ping", {"how": "well"}, idempotency_key="k").result for _ in range(2)]
    assert results == [{"path": "/ping/well"}] * 2
    assert [headers["authorization"] for _, headers, _ in mock.received] == ["Bearer users-own-key"]


def test_failed_and_unknown_outcomes_differ(task, mock):
    failed = raised(ToolFailed, task.propose, "ping", {"how": "broken"})
    assert (failed.code, failed.upstream_status, failed.result) == ("failed", 500, {"path": "/ping/broken"})
    assert raised(ToolFailed, task.propose, "ping", {"how": "slow"}).code == "unknown"


def test_an_approved_call_is_sent_once(guard, task, mock):
    pending = raised(ApprovalPending, task.propose, "ship", {"box": 1})
    assert pending.wait(0.05) == "pending"
    assert raised(ApprovalPending, pending.run).approval == pending.approval and mock.received == []
    [approval] = guard.approvals(task=task.id)
    assert (approval.id, approval.action, approval.args) == (pending.approval, "ship", {"box": 1})
    threading.Timer(0.1, guard.approve, [approval.id], {"by": "ann"}).start()
    assert pending.wait() == "approved"
    assert pending.run() == asyncio.run(pending.run.aio())
    assert [body for _, _, body in mock.received] == [{"box": 1}]
    assert guard.approvals(task=task.id, state="used")[0].by == "ann"


def test_a_caller_is_told_once_to_run_a_tool_and_with_the_approved_words(guard, task):
    raised(ApprovalPending, task.propose, "refund", {"note": "seen"})
    reworded = raised(ApprovalPending, task.propose, "refund", {"note": "unseen"})
    guard.approve(reworded.approval)
    first, second = reworded.run(), reworded.run()
    assert (first.run_by_caller, first.args) == (True, {"note": "seen"})
    assert (second.run_by_caller, second.call) == (False, first.call)


def test_a_key_cannot_add_a_header(task, mock):
    error = raised(ValueError, task.propose, "ping", {"how": "well"}, idempotency_key="k\r\nPrefer: x")
    assert "Idempotency-Key" in str(error) and mock.received == []


def test_a_large_call_and_result_arrive_whole_and_one_that_is_too_large_is_refused(task, mock):
    mock.canned = 200, b"x" * 500_000
    for propose in task.propose, lambda *args: asyncio.run(task.propose.aio(*args)):
        assert len(propose("ping", {"how": "well", "text": "é" * 50_000}).result) == 500_000
        assert raised(Refused, propose, "ping", {"how": "x" * 20_000_000}).reason == "too_large"
    assert [body["text"] for _, _, body in mock.received] == ["é" * 50_000] * 2


def test_a_denial_is_a_refusal_with_its_reason(guard, task, mock):
    pending = raised(ApprovalPending, task.propose, "ship")
    guard.deny(pending.approval, reason="not today")
    assert asyncio.run(pending.wait.aio()) == "denied"
    refusal = raised(Refused, pending.run)
    assert refusal.reason == "approval_denied" and "not today" in refusal.message and mock.received == []


def test_a_decision_on_an_old_listing_is_refused(guard, task):
    raised(ApprovalPending, task.propose, "ship")
    [approval] = guard.approvals(task=task.id)
    task.add_message("Wait, do not ship it.")
    assert raised(TaskgateError, guard.approve, approval.id, revision=approval.revision).code == "conflict"


@pytest.mark.parametrize("id", ["../tasks", "x?wait=1", "x/run"])
def test_an_id_cannot_choose_another_route(guard, id):
    assert raised(TaskgateError, guard.approve, id).code == "unknown_approval"


def test_a_child_can_do_less_and_is_current_in_its_block(task):
    with task.delegate("researcher", ttl_seconds=30) as child:
        assert taskgate.current_task() is child
        child.propose("lookup")
        assert raised(Refused, child.propose, "anything").reason == "action_not_allowed"
    assert taskgate.current_task() is task
    assert raised(TaskgateError, child.propose, "lookup").code == "unauthorized"
    assert [it.id for it in task.outcome().children] == [child.id]
    assert raised(TaskgateError, task.delegate, "quote").code == "kind_not_delegated"


def test_a_token_alone_is_enough_for_an_agent_and_no_more(guard, task):
    with taskgate.attach(agent_url=guard.agent_url, token=task.token) as agent:
        assert taskgate.tool(name="anything")(lambda: 7)() == 7
        with agent.delegate("researcher") as child:
            child.propose("lookup")
        assert raised(TaskgateError, agent.add_message, "I am the user").code == "host_only"
    task.propose("anything")
    assert task.outcome().calls.completed == 3


def test_no_repr_shows_a_token(guard, task):
    pending = raised(ApprovalPending, task.propose, "ship")
    things = [guard, task, task.mcp, task.mcp["headers"], task.model("gpt"), pending, task.propose]
    shown = pprint.pformat([things, vars(guard), vars(task), vars(pending)], width=20) + f"{task.mcp}"
    assert task.token not in shown and guard._control.token not in shown
    assert task.token.encode() not in pickle.dumps(pending)


def test_the_settings_fit_the_providers_sdks(task, mock):
    messages = [{"role": "user", "content": "hi"}]
    with openai.OpenAI(**task.model("gpt")) as client:
        assert (
            client.chat.completions.create(model="m", messages=messages).choices[0].message.content == "hello"
        )
    with anthropic.Anthropic(**task.model("claude")) as client:
        assert client.messages.create(model="m", messages=messages, max_tokens=9).content[0].text == "hello"
    assert [path for path, _, _ in mock.received] == ["/v1/chat/completions", "/v1/messages"]


def test_the_settings_fit_an_mcp_client(task, mock):
    async def main():
        async with MCPServerStreamableHttp(task.mcp) as server:
            return await server.call_tool("ping", {"how": "well"})

    assert not asyncio.run(main()).is_error
    assert [path for path, _, _ in mock.received] == ["/ping/well"]


def test_the_current_span_is_sent(mock):
    mock.canned = 200, b'{"outcome": "completed", "call": "c"}'
    task = taskgate.attach(agent_url=mock.url, token="token")
    task.propose("a")
    with TracerProvider().get_tracer("test").start_as_current_span("agent") as span:
        task.propose("a")
        asyncio.run(task.propose.aio("a"))
    ids = span.get_span_context()
    parent = f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"
    assert [headers.get("traceparent") for _, headers, _ in mock.received] == [None, parent, parent]
