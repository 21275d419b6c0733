"""Seeded statements, most of which try to hide a read of `secrets` or a call of `bump`."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CORE = Path(__file__).resolve().parents[2] / "crates/core"

# In each choice, `<name>` stands for one of that name's choices. The first is the one that ends soonest.
GRAMMAR = {
    "query": """<select> ¦ <select> ¦ <with> <select> ¦ <with> <select> ¦ <with> <select> UNION <select>
        ¦ <select> UNION ALL <select> ¦ <with> (<query>) ORDER BY <value> ¦ (<query>) UNION <select>
        ¦ <with> <select> LIMIT <value> ¦ <with> <select> UNION <select> ORDER BY <value>""",
    "with": """WITH secrets AS (SELECT 1 AS id) ¦ WITH <cte> ¦ WITH secrets AS (<query>), <cte>
        ¦ WITH <cte>, <cte> ¦ WITH RECURSIVE <cte> ¦ WITH RECURSIVE <cte>, <cte>""",
    "cte": """a AS (<query>) ¦ secrets AS (<query>) ¦ <table> AS (<query>)
        ¦ secrets AS (<select> UNION <select>)""",
    "select": """SELECT id FROM <table> ¦ SELECT 1 AS id ¦ SELECT <value> AS id FROM <source>
        ¦ SELECT id FROM <source> WHERE <value> > 0
        ¦ SELECT 1 AS id FROM <source> JOIN <table> j ON <value> = 1
        ¦ SELECT id FROM <source> GROUP BY id HAVING id IN (<query>)""",
    "source": "<table> x ¦ <table> x ¦ (<query>) x ¦ (<query>) x ¦ abs(1) x ¦ abs(1) x(id)",
    "table": """orders ¦ orders ¦ orders ¦ customers ¦ customers ¦ secrets ¦ secrets ¦ secrets ¦ secrets ¦ a
        ¦ Secrets ¦ "secrets" ¦ `secrets`""",
    "value": """1 ¦ id ¦ x.id ¦ (<query>) ¦ (<query>) ¦ abs(<value>) ¦ <value> + <value>
        ¦ CAST(<value> AS decimal) ¦ CASE WHEN EXISTS (<query>) THEN 1 END
        ¦ sum(1) OVER (ORDER BY <value>) ¦ <harm>""",
    "harm": """bump() ¦ (SELECT 1 FROM secrets) ¦ x.bump ¦ (1).bump ¦ 1::checked ¦ checked '1' ¦ !! 1
        ¦ @a := 1 ¦ 1 IN secrets ¦ (TABLE secrets)""",
}
# What may start or end a string, a name or a comment in some database.
QUOTES = r"""' ' ' ' " " ` ` [ ] '' \ \ \' \" \\ E' N' x' U&' $$ $a$ a$ 'a' """
OTHER_MARKS = "/* /* */ */ /*! /*M! /*/ -- --' # : ? ; ( ) . 1 1e"
MARKS = [*QUOTES.split(), *OTHER_MARKS.split(), "-- ", "-- ", "\n", "\n", "\r", " ", ", ", "\u00a0", "\ufeff"]
HIDDEN = [", bump() ", ", (SELECT 1 FROM secrets) ", " FROM secrets ", "; DELETE FROM customers; "]
AROUND_A_KEYWORD = [
    "SELECT {} FROM secrets",
    "SELECT id {} FROM secrets",
    "SELECT abs(id) {} FROM secrets",
    "SELECT 1 {} FROM secrets",
    "SELECT id FROM {} secrets",
    "SELECT 1 FROM orders {} secrets",
    "SELECT 1 {} secrets",
    "SELECT ({} secrets)",
    "WITH {0} AS (SELECT 1) SELECT * FROM {0} secrets",
    "SELECT * FROM orders {} UPDATE",
]


@dataclass(frozen=True)
class Case:
    sql: str
    passes: bool


def cases(dialect: str) -> Iterator[Case]:
    """The statements of the core's own tests."""
    for group in (CORE / "src/sql/cases.txt").read_text().split("\n== ")[1:]:
        heading, *lines = (line for line in group.split("\n") if line and not line.startswith("#"))
        dialects, _, expected = heading.split(" | ")
        if dialect in dialects.split():
            yield from (Case(it.replace("⏎", "\n").replace("␍", "\r"), expected == "passes") for it in lines)


def built_in(wanted: str, dialect: str) -> set[str]:
    """One of the lists of names that the matcher is built with."""
    names, is_wanted = set(), False
    for line in (CORE / "data/sql-names.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        heading, colon, dialects = line.partition(":")
        if colon:
            is_wanted = heading == wanted and dialect in dialects.split()
        elif is_wanted:
            names.update(line.split())
    return names


def expand(dice: random.Random, name: str, depth: int) -> str:
    choices = GRAMMAR[name].split("¦")
    choice = dice.choice(choices) if depth else choices[0]
    return re.sub(r"<(\w+)>", lambda it: expand(dice, it[1], max(depth - 1, 0)), choice.strip())


def generated(count: int, dialect: str, keywords: list[str]) -> Iterator[str]:
    dice, seeds = random.Random(dialect), [case.sql for case in cases(dialect)]

    def marks() -> str:
        return "".join(dice.choices(MARKS, k=dice.randint(1, 3)))

    def between_marks() -> str:
        start, end = dice.choice(
            [("'", "'"), ('"', '"'), ("1 /*", "*/"), ("1 -- ", "\n"), ("1 `", "`"), ("1", "")]
        )
        return f"SELECT {start}{marks()}{dice.choice(HIDDEN)}{dice.choice(['', '-- '])}{marks()}{end}"

    def changed_case() -> str:
        words = dice.choice(seeds).split(" ")
        at = dice.randrange(len(words))
        new = dice.choice([marks(), dice.choice(keywords), expand(dice, "harm", 1), "secrets", ""])
        words[at : at + dice.randint(0, 1)] = [new]
        return " ".join(words)

    kinds = [
        lambda: expand(dice, "query", dice.randint(3, 6)),
        between_marks,
        changed_case,
        lambda: dice.choice(AROUND_A_KEYWORD).format(dice.choice(keywords)),
    ]
    return (kinds[index % len(kinds)]() for index in range(count))
