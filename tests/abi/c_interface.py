"""Lists what a header like tenon.h promises. The C compiler supplies every number."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

Facts = dict[str, str]

PROBE = """{header}
#include <stdio.h>
#define SHOW(number) printf("%lld\\n", (long long)(number));
int main(void) {{ {shows} }}
"""


def output(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def tidy(text: str) -> str:
    return " ".join(text.split())


def split_name(declaration: str) -> tuple[str, str]:
    """`const char *name` gives the type and the name."""
    match = re.fullmatch(r"([\w *]+?) ?\b(\w+)", tidy(declaration))
    if not match:
        raise ValueError(f"{__file__} can't read the declaration `{declaration}`")
    return match[1], match[2]


def signature(result: str, parameters: str) -> str:
    types = [] if parameters == "void" else [split_name(it)[0] for it in parameters.split(",")]
    return f"({', '.join(types)}) -> {result}"


def declarations(code: str) -> Iterator[str]:
    for match in re.finditer(r"((?:[^;{}]|\{[^}]*\})+);", code):
        yield tidy(match[1]).replace("( ", "(")


def evaluate(header: str, expressions: list[str]) -> dict[str, str]:
    shows = "".join(f"SHOW({it})" for it in expressions)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "probe")
        output("cc", "-x", "c", "-", "-o", program, stdin=PROBE.format(header=header, shows=shows))
        return dict(zip(expressions, output(program).split(), strict=True))


def struct_facts(name: str, body: str) -> Facts:
    """An expression in braces stands for its value."""
    fields = [split_name(it) for it in body.split(";")[:-1]]
    used = " + ".join(f"sizeof((({name} *)0)->{field})" for _, field in fields)
    size = "at least" if fields[0][1] == "struct_size" else "exactly"
    facts = {
        f"struct {name}": f"{size} {{sizeof({name})}}",
        # A later field could not use it: an older host may have left anything there.
        f"padding {name}": f"{{sizeof({name}) - ({used})}}",
    }
    for kind, field in fields:
        if field != "reserved":
            facts[f"field {name}.{field}"] = f"{kind} at {{offsetof({name}, {field})}}"
    return facts


def c_facts(header: str) -> Facts:
    code = output("cc", "-E", "-P", "-dD", "-x", "c", "-", stdin=re.sub("#include .*", "", header))
    constants = re.findall(r"^#define (TENON_\w+) +\S", code, re.M)
    facts: Facts = {}
    for text in declarations(re.sub(r"^#.*", "", code, flags=re.M)):
        if match := re.fullmatch(r"enum \{(.*)\}", text):
            constants += re.findall(r"(?:^|,) ?(\w+)", match[1])
        elif match := re.fullmatch(r"typedef struct \{(.*)\} (\w+)", text):
            facts |= struct_facts(match[2], match[1])
        elif match := re.fullmatch(r"typedef (.+?) ?\(\*(\w+)\)\((.*)\)", text):
            facts[f"type {match[2]}"] = signature(match[1], match[3])
        elif text.startswith("typedef "):
            kind, name = split_name(text.removeprefix("typedef "))
            facts[f"type {name}"] = kind
        elif match := re.fullmatch(r"(.+?)\((.*)\)", text):
            result, name = split_name(match[1])
            facts[f"function {name}"] = signature(result, match[2])
            names = [split_name(it)[1] for it in match[2].split(",") if it != "void"]
            facts[f"parameters {name}"] = f"({', '.join(names)})"
        else:
            raise ValueError(f"{__file__} can't read the declaration `{text}`")
    facts |= {f"constant {name}": f"{{{name}}}" for name in constants}
    facts["constant TENON_ABI_VERSION"] = "at least {TENON_ABI_VERSION}"

    values = evaluate(header, re.findall(r"\{(.*?)\}", "\n".join(facts.values())))
    return {key: re.sub(r"\{(.*?)\}", lambda it: values[it[1]], facts[key]) for key in facts}
