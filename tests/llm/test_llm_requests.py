"""What passes between client and provider besides calls: keys, requests, errors, usage."""

import anthropic
import httpx
import openai
import pytest
from llm_chat import CHAT
from llm_clients import WAYS, plain
from llm_messages import MESSAGES
from llm_provider import Answer
from llm_responses import RESPONSES
from llm_rig import PROVIDER_KEY, USER, Guarded, allowed, over, refused
from llm_wire import MODEL, TOKENS_IN, TOKENS_OUT, Api, Failure, Json, Turn, encode

SEARCH: dict[Api, Json] = {
    CHAT: {"web_search_options": {}},
    RESPONSES: {"tools": [{"type": "web_search"}]},
    MESSAGES: {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
}
SERVER = "https://tools.example.com/mcp"
OTHER_HOSTED: list[tuple[Api, Json]] = [
    (RESPONSES, {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]}),
    (RESPONSES, {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
    (RESPONSES, {"tools": [{"type": "image_generation"}]}),
    (RESPONSES, {"tools": [{"type": "mcp", "server_label": "x", "server_url": SERVER}]}),
    (RESPONSES, {"tools": [{"type": "not_yet_invented"}]}),
    (RESPONSES, {"input": [USER, {"type": "additional_tools", "tools": [{"type": "image_generation"}]}]}),
    (MESSAGES, {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
    (MESSAGES, {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
    (MESSAGES, {"tools": [{"type": "code_execution_20250825", "name": "web_search"}]}),
    (MESSAGES, {"extra_body": {"mcp_servers": [{"type": "url", "name": "x", "url": SERVER}]}}),
]


@over(WAYS)
def test_the_provider_gets_the_request_under_its_own_key(guarded: Guarded) -> None:
    guarded.script(Turn("Hello."))
    assert guarded.ask(metadata={"user_id": "é"}).text == "Hello."
    (request,) = guarded.requests
    assert request.path == guarded.api.path
    sent = guarded.api.request([USER]) | {"metadata": {"user_id": "é"}}
    assert {key: request.body.get(key) for key in sent} == sent
    keys = request.header("authorization"), request.header("x-api-key")
    if guarded.api is MESSAGES:
        version = anthropic.Anthropic(api_key="unused").default_headers["anthropic-version"]
        assert keys == ([], [PROVIDER_KEY]) and request.header("anthropic-version") == [version]
    else:
        assert keys == ([f"Bearer {PROVIDER_KEY}"], [])
    assert guarded.key not in repr(request)


@over(WAYS)
def test_a_closed_task_cannot_use_the_provider(guarded: Guarded) -> None:
    guarded.guard.control(f"/v1/tasks/{guarded.task}/close", {})
    with pytest.raises(Failure) as failure:
        guarded.ask()
    assert (failure.value.status, guarded.requests) == (401, [])


@over(WAYS)
@pytest.mark.parametrize("status", [400, 429, 503])
def test_the_providers_error_reaches_the_client(guarded: Guarded, status: int) -> None:
    guarded.script(Answer(encode(guarded.api.error("Not now.")), status=status, headers={"Retry-After": "7"}))
    with pytest.raises(Failure, match="Not now") as failure:
        guarded.ask()
    assert (failure.value.status, len(guarded.requests)) == (status, 1)
    assert "retry-after: 7" in guarded.received.lower()


@over(WAYS)
def test_so_does_its_error_when_it_is_asked_again(guarded: Guarded) -> None:
    guarded.script(Turn(calls=[refused()]), Answer(encode(guarded.api.error("Not now.")), status=429))
    with pytest.raises(Failure):
        guarded.ask()
    assert "Not now." in guarded.received
    guarded.assert_withheld("argument_not_allowed")


@over(WAYS)
def test_usage_reaches_the_client_as_the_last_request_had_it(guarded: Guarded) -> None:
    guarded.script(Turn("Hello."), Turn(calls=[allowed(), refused(1)]), Turn(calls=[refused(2)]), Turn("No."))
    assert [guarded.ask().usage for _ in range(3)] == [(TOKENS_IN, TOKENS_OUT)] * 3


@over(WAYS)
def test_a_tool_that_the_provider_runs_needs_a_grant(guarded: Guarded) -> None:
    with pytest.raises(Failure, match="web_search") as failure:
        guarded.ask(**SEARCH[guarded.api])
    assert (failure.value.status, guarded.requests) == (403, [])

    guarded.open("research")
    guarded.script(Turn("Found it."))
    assert guarded.ask(**SEARCH[guarded.api]).text == "Found it."
    assert SEARCH[guarded.api].items() <= guarded.requests[0].body.items()


@pytest.mark.parametrize(("api", "way", "more"), [(api, "py-create", it) for api, it in OTHER_HOSTED])
def test_a_grant_of_one_such_tool_admits_no_other(guarded: Guarded, more: Json) -> None:
    guarded.open("research")
    with pytest.raises(Failure) as failure:
        guarded.ask(**more)
    assert failure.value.status in (400, 403) and guarded.requests == []


@over(["py-create"], [RESPONSES])
def test_a_response_cannot_be_left_to_run_in_the_background(guarded: Guarded) -> None:
    with pytest.raises(Failure, match="background") as failure:
        guarded.ask(background=True)
    assert failure.value.status in (400, 403) and guarded.requests == []


@pytest.mark.parametrize(
    ("api", "way", "route"),
    [
        (CHAT, "", "GET /v1/chat/completions/chatcmpl-1"),
        (CHAT, "", "POST /v1/batches"),
        (RESPONSES, "", "GET /v1/responses/resp_1"),
        (RESPONSES, "", "GET /v1/conversations/conv_1/items"),
        (MESSAGES, "", "POST /v1/messages/batches"),
        (MESSAGES, "", "GET /v1/messages/batches/b_1/results"),
    ],
)
def test_other_routes_to_a_call_are_refused(guarded: Guarded, route: str) -> None:
    method, path = route.split()
    key = (
        {"x-api-key": guarded.key} if guarded.api is MESSAGES else {"Authorization": f"Bearer {guarded.key}"}
    )
    url, body = (
        guarded.tap.url + guarded.prefix + path,
        guarded.api.request([USER]) if method == "POST" else None,
    )
    reply = httpx.request(method, url, headers=key, json=body, trust_env=False)
    assert reply.status_code in (400, 403, 404) and guarded.requests == []


@over(["py-create"], [CHAT, RESPONSES])
def test_azures_client_is_served_and_guarded(guarded: Guarded) -> None:
    guarded.script(Turn(calls=[refused(), allowed()]))
    endpoint = f"{guarded.tap.url}/llm/azure"
    sdk = openai.AzureOpenAI(azure_endpoint=endpoint, api_key=guarded.key, api_version="2025-04-01-preview")
    resource = sdk.chat.completions if guarded.api is CHAT else sdk.responses
    assert guarded.api.read(plain(resource.create(**guarded.api.request([USER])))).calls[0].id == allowed().id
    (request,) = guarded.requests
    route = f"deployments/{MODEL}/chat/completions" if guarded.api is CHAT else "responses"
    assert request.path == f"/openai/{route}?api-version=2025-04-01-preview"
    assert request.header("api-key") == [PROVIDER_KEY]
    guarded.assert_withheld("argument_not_allowed")
