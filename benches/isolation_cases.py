"""The calls that the isolation benchmark sends. Each case is a kind of task with one grant, and a call."""

import json
from dataclasses import dataclass, field, replace

#: Wherever this is in a request, the client writes a number of the same width that it has not used before.
COUNTER = "#" * 12
#: Nearly the default `limits.body`, and nearly the default `limits.result`.
BODY, RESULT = 4_000_000, 15_000_000
EMAIL, URL = {"as": "email"}, {"as": "url"}
ASK = {"any_of": [{"is": 0}, "ask"]}


@dataclass(frozen=True)
class Case:
    name: str
    #: The grant's matcher for the call's one argument, and that argument.
    matcher: object = "any"
    value: object = 0
    prompt: str | None = None
    #: The task's parameter `list`, and its given fact `list`.
    param: object = None
    fact: object = None
    #: A list that the task captures as `item` before the call.
    captured: object = None
    #: What the tool answers, and whether the policy captures its items.
    result: object = None
    is_trusted: bool = False
    max_blocked: int | str = "none"
    headers: dict[str, str] = field(default_factory=dict)
    #: The tool is slow, and the client leaves without the answer.
    hangs_up: bool = False


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def emails(count: int) -> list[str]:
    return [f"person{n}@example.com" for n in range(count)]


def urls(count: int) -> list[str]:
    return [f"https://site{n}.example.com/page" for n in range(count)]


def prose(size: int) -> str:
    sentence = "Please send the report to the whole team before the meeting on Monday. "
    return (sentence * (size // len(sentence) + 1))[:size]


def zeros(size: int) -> list[int]:
    """A list that takes `size` bytes as JSON, and many times that when it is parsed."""
    return [0] * (size // 2)


def records(size: int) -> list[dict[str, object]]:
    return [{"id": n, "to": f"person{n:07}@example.com"} for n in range(size // 47)]


def links(count: int, prompt_size: int) -> Case:
    """The prompt has each link that fits in it, and the text repeats those links."""
    known = urls(max(1, prompt_size // 34))
    text = " and ".join(known[n % len(known)] for n in range(count))
    return Case(f"links: {count} in a text", {"links": {"any_of": ["prompt"], **URL}}, text, " ".join(known))


def seen(count: int) -> Case:
    matcher = {"each": {"seen": "item", **EMAIL}}
    return Case(
        f"seen: {count} emails", matcher, [it.upper() for it in emails(count)], captured=emails(count)
    )


def without(count: int, size: int) -> Case:
    secrets = [f"secret{n:08}" for n in range(count)]
    return Case(f"without: {count} values", {"without": {"seen": "item"}}, prose(size), captured=secrets)


def each_cel(count: int) -> Case:
    matcher = {"each": {"cel": "value >= 0 && size(args.it) > 0"}}
    return Case(f"each with cel: {count} items", matcher, list(range(count)))


def nested_cel(count: int) -> Case:
    matcher = {"cel": "value.all(a, value.all(b, a + b >= 0))"}
    return Case(f"nested cel: {count} numbers", matcher, list(range(count)))


def worst_calls(shrink: int) -> list[Case]:
    """The costliest single calls that are known, within the default limits. Sizes are divided by `shrink`."""
    body, result = BODY // shrink, RESULT // shrink
    shapes = {"zeros": zeros(body), "small objects": [{"a": 0}] * (body // 8), "one string": prose(body)}
    return [
        links(3000 // shrink, 20_000 // shrink),
        links(100_000 // shrink, body // 2),
        seen(4000 // shrink),
        seen(50_000 // shrink),
        without(25_000 // shrink, 1_000_000 // shrink),
        without(50_000 // shrink, body),
        each_cel(5000 // shrink),
        each_cel(500_000 // shrink),
        nested_cel(5000 // shrink),
        *(Case(f"allowed body of {name}", "any", value) for name, value in shapes.items()),
        *(Case(f"refused body of {name}", {"is": 0}, value) for name, value in shapes.items()),
        Case("pending body of zeros", ASK, shapes["zeros"]),
        Case("pending body of a sixth of that", ASK, zeros(640_000 // shrink)),
        Case("result of records", result=records(result)),
        Case("result of records, with trusts", result=records(result), is_trusted=True),
        Case("result of zeros, with trusts", result=zeros(result), is_trusted=True),
    ]


def matcher_calls(n: int) -> list[Case]:
    """A call that passes each matcher. The value, and whatever it is compared with, grow with `n`."""
    people, numbers, text = emails(n), list(range(n)), prose(100 * n)
    fields = {"fields": {"id": {"at_least": 0}, "to": EMAIL}}
    schema = {"type": "array", "uniqueItems": True, "items": {"type": "string", "pattern": "^[a-z0-9]+@"}}
    roots = [f"/srv/folder{it}" for it in numbers]
    files, hosts = [f"{it}/file" for it in roots], [f"www.site{it}.com" for it in numbers]
    pages = [f"https://{it}/page" for it in hosts]
    words = ["Zo" + "".join("bcdfghjklm"[int(digit)] for digit in f"{it:06}") for it in numbers]
    request = "Meet " + " and ".join(words)
    return [
        Case("any", "any", people),
        Case("is", {"is": people}, people),
        Case("in", {"each": {"in": people}}, people),
        Case("param", {"each": {"param": "list", **EMAIL}}, people, param=people),
        Case("fact", {"each": {"fact": "list", **EMAIL}}, people, fact=people),
        Case("at_least, at_most", {"each": {"at_least": 0, "at_most": n}}, numbers),
        Case("schema", {"schema": schema}, people),
        Case("under", {"each": {"under": {"param": "list"}}}, files, param=roots),
        Case("folder", {"each": {"folder": {"param": "list"}}}, files, param=roots),
        Case("file_name", {"each": {"file_name": {"param": "list"}}}, words, param=words),
        Case("host", {"each": {"host": hosts}}, pages),
        Case("site", {"each": {"site": "prompt"}}, pages, " ".join(pages)),
        Case("named_in", {"each": {"named_in": "prompt"}}, words, request),
        Case("shares_word", {"each": {"shares_word": "prompt"}}, words, request),
        Case("words_from", {"words_from": "prompt"}, request, request),
        Case("mentions", {"each": {"mentions": ["absent", words[-1]]}}, numbers, request),
        Case("each, fields", {"each": fields}, records(47 * n)),
        Case("any_of", {"each": {"any_of": [{"is": 0}, URL, {"param": "list"}]}}, people, param=people),
        Case("all_of", {"each": {"all_of": [EMAIL, {"param": "list"}]}}, people, param=people),
        Case("prompt", {"each": "prompt"}, people, " ".join(people)),
        Case("prompt, as email", {"each": {"any_of": ["prompt"], **EMAIL}}, people, " ".join(people)),
        replace(seen(n), name="seen"),
        Case(
            "within", {"each": {"within": "item"}}, people, captured=[f"Write to {it} soon" for it in people]
        ),
        replace(links(n, 34 * n), name="links"),
        replace(without(n * 5 // 2, len(text)), name="without"),
        replace(each_cel(n), name="each with cel"),
        Case("cel with a loop", {"cel": "value.all(it, it >= 0)"}, numbers),
        Case("ask", ASK, people),
    ]


def hostile_tasks(shrink: int) -> list[Case]:
    body, result = BODY // shrink, RESULT // shrink
    return [
        replace(links(100_000 // shrink, body // 4), name="links"),
        replace(nested_cel(5000 // shrink), name="nested cel"),
        Case("large refused calls", {"is": 0}, zeros(body)),
        Case("large pending calls", ASK, [COUNTER, *zeros(640_000 // shrink)]),
        Case("large allowed calls", "any", records(body)),
        Case("large results with trusts", result=records(result), is_trusted=True),
        Case("new idempotency keys", headers={"Idempotency-Key": COUNTER}),
        Case("hang-ups", hangs_up=True),
    ]


def after_handoff(shrink: int) -> list[tuple[Case, int]]:
    """Calls of a task whose first refusal hands it off, and how often each is sent."""
    refused = Case("handed off", {"is": 0}, COUNTER, max_blocked=1)
    return [
        (refused, 3000 // shrink),
        (replace(refused, value=0, headers={"Idempotency-Key": COUNTER}), 3000 // shrink),
        (replace(refused, value=prose(BODY // shrink)), 2 + 58 // shrink),
        (replace(refused, value=zeros(640_000 // shrink)), 2 + 58 // shrink),
    ]


ORDINARY = Case(
    "ordinary",
    {"fields": {"to": {"any_of": ["prompt"], **EMAIL}, "amount": {"at_most": 500}}},
    {"to": "ann@example.com", "amount": 25},
    "Refund 25 euros to ann@example.com.",
)
