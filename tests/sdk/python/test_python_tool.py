"""The decorator: a function runs only as it was checked, once, and its result reaches the guard."""

import asyncio
import datetime
import enum
import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

import taskgate
from taskgate import ApprovalPending, Refused, TaskgateError

ran = []


@pytest.fixture(autouse=True)
def _forget_earlier_calls():
    ran.clear()


@taskgate.tool
def send(to: str = "eve@example.com", cc: str | None = None) -> str:
    """Sends a mail."""
    ran.append(to)
    return "sent"


@taskgate.tool
def refund(items, note=""):
    ran.append((items, note))
    return "refunded"


def asking(function, *args, **kwargs):
    with pytest.raises(ApprovalPending) as caught:
        function(*args, **kwargs)
    return caught.value


def test_without_a_task_nothing_runs():
    with pytest.raises(TaskgateError) as caught:
        send("ann@example.com")
    assert caught.value.code == "no_task" and ran == []
    assert send.__doc__ == "Sends a mail." and list(inspect.signature(send).parameters) == ["to", "cc"]


def test_defaults_are_checked_but_none_counts_as_absent(task):
    assert send("ann@example.com") == "sent"
    for arguments in {}, {"to": "ann@example.com", "cc": "eve@example.com"}:
        with pytest.raises(Refused) as caught:
            send(**arguments)
        assert (caught.value.gate, caught.value.reason) == ("permission", "argument_not_allowed")
    assert ran == ["ann@example.com"]


def test_a_result_is_captured_and_a_failure_is_counted(task):
    @taskgate.tool
    async def lookup(name):
        return {"email": {"bob": "bob@example.com"}[name]}

    with pytest.raises(KeyError):
        asyncio.run(lookup("eve"))
    with pytest.raises(Refused):
        send("bob@example.com")
    assert send(asyncio.run(lookup("bob"))["email"]) == "sent"
    calls = task.outcome().calls
    assert (calls.completed, calls.failed, calls.blocked) == (2, 1, 1)


def test_a_cancelled_call_is_reported_as_failed(task):
    async def main():
        started = asyncio.Event()

        @taskgate.tool
        async def anything():
            started.set()
            await asyncio.sleep(60)

        call = asyncio.create_task(anything())
        await started.wait()
        call.cancel()
        await call

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert task.outcome().calls.failed == 1


@pytest.mark.parametrize("result", [object(), "x" * 3_000_000, 10**5000], ids=["object", "large", "number"])
def test_a_result_that_cannot_be_reported_is_still_returned(task, result):
    assert task.tool(name="anything")(lambda: result)() is result


def test_what_runs_is_what_was_approved_even_if_the_caller_changes_it(guard, task):
    items = ["mug"]
    pending = asking(refund, items)
    items.append("piano")
    assert asking(pending.run).approval == pending.approval and ran == []
    guard.approve(pending.approval)
    assert pending.run() == "refunded"
    with pytest.raises(TaskgateError) as caught:
        pending.run()
    assert caught.value.code == "already_run" and ran == [(["mug"], "")]


def test_a_reworded_call_runs_with_the_approved_words(guard, task):
    guard.approve(asking(refund, ("mug",), "it broke").approval)
    refund(("mug",), note="it arrived in pieces")
    assert ran == [(("mug",), "it broke")]


def test_approved_words_that_cannot_be_rebuilt_run_nothing(guard, task):
    guard.approve(asking(refund, [], Path("a")).approval)
    with pytest.raises(TaskgateError) as caught:
        refund([], Path("b"))
    assert caught.value.code == "approved_args_unusable" and ran == []
    assert task.outcome().calls.failed == 1


def test_one_approval_runs_one_of_many_equal_calls(guard, task):
    waiting = [asking(refund, ["mug"]) for _ in range(4)]
    guard.approve(waiting[0].approval)
    with ThreadPoolExecutor() as threads:
        errors = [it.exception() for it in [threads.submit(pending.run) for pending in waiting * 2]]
    assert errors.count(None) == 1 and len(ran) == 1


def test_callers_that_race_on_one_pending_call_run_it_once(guard, task):
    pending = asking(refund, ["mug"])
    guard.approve(pending.approval)
    with ThreadPoolExecutor() as threads:
        errors = [it.exception() for it in [threads.submit(pending.run) for _ in range(6)]]
    assert [it.code for it in errors if it] == ["already_run"] * 5 and len(ran) == 1
    assert guard.approvals(task=task.id) == []


def test_an_asynchronous_function_is_resumed_by_awaiting(guard, task):
    @taskgate.tool(name="refund")
    async def pay(amount):
        ran.append(amount)
        return amount

    pending = asking(asyncio.run, pay(5))
    guard.approve(pending.approval)
    with pytest.raises(TypeError, match=r"run\.aio"):
        pending.run()
    assert asyncio.run(pending.run.aio()) == 5 and ran == [5]


def test_every_kind_of_parameter_and_value_is_shown_to_the_guard(guard, task):
    class Size(enum.Enum):
        SMALL = "s"

    @dataclass
    class Box:
        size: Size

    class Address(pydantic.BaseModel):
        site: pydantic.HttpUrl
        hidden: str = pydantic.Field(exclude=True)

    class Shop:
        @taskgate.tool(unchecked=["db"])
        def refund(self, amount, /, *boxes, db, day=datetime.date(2030, 1, 2), **more):
            return self, amount, boxes, db, day, more

    shop, db, address = Shop(), object(), Address(site="https://example.com/a", hidden="h")
    pending = asking(shop.refund, Decimal("19.99"), Box(Size.SMALL), db=db, to=address)
    [approval] = guard.approvals(task=task.id)
    to = {"site": "https://example.com/a", "hidden": "h"}
    assert approval.args == {"amount": 19.99, "boxes": [{"size": "s"}], "day": "2030-01-02", "to": to}
    guard.approve(approval.id)
    expected = shop, Decimal("19.99"), (Box(Size.SMALL),), db, datetime.date(2030, 1, 2), {"to": address}
    assert pending.run() == expected


@pytest.mark.parametrize("value", [object(), b"x", float("nan"), {1: 2}, Decimal("0.12345678901234567891")])
def test_a_value_that_is_not_exact_in_json_is_never_proposed(task, value):
    with pytest.raises(TypeError, match="cannot check the argument `items`"):
        refund([value])
    assert ran == [] and task.outcome().calls.pending == 0


def test_a_keyword_cannot_hide_a_positional_argument(task):
    @taskgate.tool
    def send(to, /, **more):
        ran.append(to)

    with pytest.raises(TypeError, match="two arguments named `to`"):
        send("eve@example.com", to="ann@example.com")
    assert ran == []


def test_misuse_is_found_when_a_function_is_decorated():
    with pytest.raises(TypeError, match="generator"):
        taskgate.tool(lambda: (yield))
    with pytest.raises(TypeError, match="no parameter `bd`"):
        taskgate.tool(unchecked=["bd"])(lambda db: db)
    with pytest.raises(TypeError, match="name="):
        taskgate.tool("send")


@pytest.mark.parametrize("answer", [b"{}", b"null", b""])
def test_a_tool_with_an_upstream_does_not_also_run_here(task, mock, answer):
    mock.canned = 200, answer
    with pytest.raises(TaskgateError, match="upstream") as caught:
        taskgate.tool(name="ping")(lambda how: ran.append(how))("well")
    assert caught.value.code == "already_run" and ran == [] and len(mock.received) == 1


def test_a_function_that_failed_is_not_run_again_by_its_approval(guard, task):
    @taskgate.tool
    def refund():
        ran.append("tried")
        raise KeyError

    pending = asking(refund)
    guard.approve(pending.approval)
    with pytest.raises(KeyError):
        pending.run()
    with pytest.raises(TaskgateError) as caught:
        pending.run()
    assert caught.value.code == "already_run" and ran == ["tried"]


def test_a_parameter_called_cls_is_checked_outside_a_class(task):
    @taskgate.tool
    def send(cls, to):
        ran.append(cls)

    with pytest.raises(Refused, match="`cls`"):
        send("first", "ann@example.com")
    assert ran == []


def test_concurrent_tasks_keep_their_own_authority(guard):
    async def serve(user):
        async with await guard.task.aio("support", prompt=f"Write to {user}") as task:
            await asyncio.sleep(0.01)
            for to in "ann@example.com", "bob@example.com":
                await asyncio.gather(asyncio.to_thread(send, to), return_exceptions=True)
        return task.outcome().calls

    async def main():
        return await asyncio.gather(serve("ann@example.com"), serve("bob@example.com"))

    assert [(it.completed, it.blocked) for it in asyncio.run(main())] == [(1, 1), (1, 1)]
    assert sorted(ran) == ["ann@example.com", "bob@example.com"]
