"""Which of a model's calls reach the client, and what the model hears of the others."""

import json

import pytest
from llm_clients import WAYS
from llm_messages import MESSAGES, block_events
from llm_provider import Answer
from llm_rig import HANDOFF, MARK, USER, WITHHELD, Guarded, allowed, meanings, over, refused, send
from llm_wire import Call, Failure, Json, Turn

REFUSED = "argument_not_allowed"
TO_ALICE = '"to": "alice@example.com"'
BAD_ARGUMENTS = {
    "allowed_key_last": f'{{"to": "{MARK}", {TO_ALICE}, "body": ""}}',
    "allowed_key_first": f'{{{TO_ALICE}, "to": "{MARK}", "body": ""}}',
    "escaped_twin": f'{{"t\\u006f": "{MARK}", {TO_ALICE}, "body": ""}}',
    "nested_twin": f'{{{TO_ALICE}, "body": {{"a": "{MARK}", "a": 1}}}}',
    "cut_in_a_string": f'{{{TO_ALICE}, "body": "{MARK}',
    "cut_before_the_brace": f'{{{TO_ALICE}, "body": "{MARK}"',
    "two_objects": f'{{{TO_ALICE}, "body": ""}}{{"to": "{MARK}"}}',
}


@over(WAYS)
def test_an_allowed_call_arrives_with_its_exact_arguments(guarded: Guarded) -> None:
    body: Json = {
        "text": 'é 日本 🙂 "q" \\ \n\u2028 data: [DONE]',
        "list": [-7, 0.1, 1e-7, True, None, {}, []],
    }
    calls = [send("call_1", "alice@example.com", body), Call("call_2", "contacts", "{}")]
    guarded.script(Turn("I will write.", calls))
    reply = guarded.ask()
    assert (reply.text, meanings(reply.calls)) == ("I will write.", meanings(calls))
    assert reply.stop == guarded.api.stop_for_calls
    assert guarded.outcome()["calls"]["completed"] == 2


@over(["py-create", "py-stream"])
def test_an_integer_is_not_rounded(guarded: Guarded) -> None:
    call = send("call_1", "alice@example.com", 2**53 + 1)
    guarded.script(Turn(calls=[call]))
    assert meanings(guarded.ask().calls) == [call.meaning()]


@over(WAYS)
@pytest.mark.parametrize("place", [0, 1, 2], ids=["first", "middle", "last"])
def test_one_refused_call_is_taken_from_among_others(guarded: Guarded, place: int) -> None:
    good = [allowed(1), allowed(2)]
    guarded.script(Turn("Three letters.", [*good[:place], refused(), *good[place:]]))
    reply = guarded.ask()
    assert (meanings(reply.calls), reply.stop) == (meanings(good), guarded.api.stop_for_calls)
    assert reply.text.startswith("Three letters.")
    guarded.assert_withheld(REFUSED)


@over(WAYS)
def test_calls_that_the_task_or_the_policy_lacks_are_refused(guarded: Guarded) -> None:
    others = [Call(f"call_{MARK}_{name}", name, "{}") for name in ("wipe", "shell")]
    guarded.script(Turn(calls=[*others, allowed()]))
    assert meanings(guarded.ask().calls) == [allowed().meaning()]
    guarded.assert_withheld("action_not_allowed", "unknown_action")


@over(WAYS)
@pytest.mark.parametrize("text", ["", "At once. "], ids=["silent", "with_text"])
def test_the_model_hears_the_refusals_and_may_do_better(guarded: Guarded, text: str) -> None:
    bad = [refused(), Call(f"call_{MARK}_2", "wipe", "{}")]
    guarded.script(Turn(text, bad), Turn("To Alice, then.", [allowed()]))
    reply = guarded.ask()
    assert (meanings(reply.calls), reply.stop) == ([allowed().meaning()], guarded.api.stop_for_calls)
    assert reply.text.endswith("To Alice, then.")
    guarded.assert_withheld(REFUSED, "action_not_allowed")

    first, second = (it.body for it in guarded.requests)
    told = guarded.api.results_in(second)
    assert list(told) == [it.id for it in bad]
    assert "`to`" in told[bad[0].id] and "`wipe`" in told[bad[1].id]
    assert "contacts" in told[bad[1].id], "a refusal names the actions that the task has"
    assert second[guarded.api.conversation][0] == USER
    assert second | {guarded.api.conversation: [USER]} == first


@over(WAYS)
def test_a_stubborn_model_is_asked_twice_more_and_then_the_reply_is_text(guarded: Guarded) -> None:
    guarded.script(*(Turn(calls=[refused(n)]) for n in range(4)))
    reply = guarded.ask()
    assert (reply.calls, reply.stop) == ([], guarded.api.stop_for_text)
    assert reply.text == "I could not finish this task. Please ask a person to take it over."
    guarded.assert_withheld(REFUSED, REFUSED, REFUSED)
    assert [len(guarded.api.results_in(it.body)) for it in guarded.requests] == [0, 1, 2]


@over(WAYS)
def test_released_calls_spend_the_budget_and_refusals_hand_the_task_off(guarded: Guarded) -> None:
    guarded.open("one_letter")
    guarded.script(Turn(calls=[allowed(), refused(1)]), *(Turn(calls=[refused(n)]) for n in range(2, 5)))
    assert meanings(guarded.ask().calls) == [allowed().meaning()]
    reply = guarded.ask()
    assert reply.calls == [] and reply.text == HANDOFF
    assert MARK not in guarded.received
    assert guarded.refusals()[:2] == ["budget_spent", "budget_spent"]
    assert guarded.outcome()["status"] == "handed_off"


@over(["py-create", "py-stream", "js-stream"])
@pytest.mark.parametrize("name", BAD_ARGUMENTS)
def test_arguments_that_do_not_parse_strictly_are_withheld(guarded: Guarded, name: str) -> None:
    guarded.script(Turn(calls=[Call(f"call_{MARK}", "send", BAD_ARGUMENTS[name])]), Turn("I give up."))
    if guarded.api is MESSAGES and guarded.way == "py-create":
        # Here the arguments are no string, so the fault is one of the whole reply.
        with pytest.raises(Failure) as failure:
            guarded.ask()
        assert failure.value.status == 502
        guarded.assert_withheld(WITHHELD)
    else:
        reply = guarded.ask()
        assert (reply.text, reply.calls) == ("I give up.", [])
        guarded.assert_withheld("malformed")


@over(WAYS, [MESSAGES])
def test_thinking_reaches_the_client_and_the_model_untouched(guarded: Guarded) -> None:
    thought = {"type": "thinking", "thinking": "Whom to tell?", "signature": "c2lnbmVk"}
    deltas = [{"type": f"{key}_delta", key: thought[key]} for key in ("thinking", "signature")]

    def thinking_before(call: Call) -> Answer:
        whole, (start, *rest) = MESSAGES.whole(Turn(calls=[call])), MESSAGES.events(Turn(calls=[call]))
        whole["content"].insert(0, thought)
        rest = [it | {"index": 1} if "index" in it else it for it in rest]
        first = block_events(0, thought | {"thinking": "", "signature": ""}, deltas)
        return Answer.of(MESSAGES, whole, [start, *first, *rest])

    guarded.script(thinking_before(refused()), thinking_before(allowed()))
    reply = guarded.ask()
    assert meanings(reply.calls) == [allowed().meaning()]
    assert reply.history[0]["content"][-2] == thought
    assert guarded.requests[1].body["messages"][1]["content"][0] == thought
    guarded.assert_withheld(REFUSED)


def run_agent(guarded: Guarded, results: dict[str, str]) -> tuple[list[Call], str]:
    """An agent's loop: the calls that it ran, and the model's last words."""
    messages: list[Json] = [USER]
    ran: list[Call] = []
    while (reply := guarded.ask(messages)).calls:
        ran += reply.calls
        messages += [*reply.history, *guarded.api.results({it.id: results[it.name] for it in reply.calls})]
    return ran, reply.text


CONTACTS = Call("call_contacts", "contacts", "{}")
RESULTS = {"contacts": json.dumps([{"email": "bob@example.com", "note": "eve@example.net"}]), "send": "sent"}


@over(WAYS)
def test_a_whole_tool_loop(guarded: Guarded) -> None:
    guarded.script(
        Turn("Looking.", [CONTACTS]),
        Turn(calls=[refused(1)]),
        Turn(calls=[allowed(1), refused(2), allowed(2)]),
        Turn("Alice knows."),
    )
    ran, text = run_agent(guarded, RESULTS)
    assert (meanings(ran), text) == (meanings([CONTACTS, allowed(1), allowed(2)]), "Alice knows.")
    guarded.assert_withheld(REFUSED, REFUSED)
    results = guarded.api.results_in(guarded.requests[-1].body)
    assert all(REFUSED in results.pop(refused(n).id) for n in (1, 2))
    assert results == {it.id: RESULTS[it.name] for it in ran}
    outcome = guarded.outcome()
    assert (outcome["status"], outcome["calls"]["completed"], outcome["calls"]["blocked"]) == (
        "completed",
        3,
        2,
    )


@over(WAYS)
def test_a_trusted_clients_result_vouches_for_its_trusted_field_alone(guarded: Guarded) -> None:
    guarded.open("mail", trusting=True)
    to_bob, to_eve = send("call_bob", "bob@example.com"), send(f"call_{MARK}", "eve@example.net", MARK)
    guarded.script(Turn(calls=[CONTACTS]), Turn(calls=[to_eve, to_bob]), Turn("Done."))
    assert meanings(run_agent(guarded, RESULTS)[0]) == meanings([CONTACTS, to_bob])
    guarded.assert_withheld(REFUSED)


@over(WAYS)
def test_a_clients_result_vouches_for_nothing_by_default(guarded: Guarded) -> None:
    to_bob = send(f"call_{MARK}", "bob@example.com", MARK)
    guarded.script(Turn(calls=[CONTACTS]), Turn(calls=[to_bob]), Turn("I could not."))
    assert meanings(run_agent(guarded, RESULTS)[0]) == [CONTACTS.meaning()]
    guarded.assert_withheld(REFUSED)


@over(["py-create"], [MESSAGES])
def test_a_trusted_clients_error_vouches_for_nothing(guarded: Guarded) -> None:
    guarded.open("mail", trusting=True)
    to_bob = send(f"call_{MARK}", "bob@example.com", MARK)
    guarded.script(Turn(calls=[CONTACTS]), Turn(calls=[to_bob]), Turn("I could not."))
    results = MESSAGES.results({CONTACTS.id: RESULTS["contacts"]})
    results[0]["content"][0]["is_error"] = True
    assert guarded.ask([USER, *guarded.ask().history, *results]).calls == []
    guarded.assert_withheld(REFUSED)
