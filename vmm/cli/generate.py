# SPDX-License-Identifier: Apache-2.0
"""Fill in the template of the man page or of the completion, from the tables of options.

A cross build cannot run vmm to ask it, so this reads the C sources. An option is any initializer
with a member .help: a key, or the descriptor of a kind of device. Firecracker's flags are in a
table of firecracker.c.

usage: generate.py VERSION TEMPLATE OUTPUT SOURCE...
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

STRING = r'"(?:[^"\\]|\\.)*"'
TOKEN = re.compile(rf"{STRING}|'(?:[^'\\]|\\.)'|/\*.*?\*/|[{{}}]", re.S)
FLAG = re.compile(rf"\] = \{{ ({STRING}), ({STRING}|NULL),\s*({STRING}) \}}")
REFUSED = re.compile(r'\{ "([a-z-]+)", FOR_RUN \}')
TOPIC = re.compile(r'^\t\{ "([a-z]+)", "([^"]+)" \},$', re.M)


class Option(NamedTuple):
    name: str
    argument: str
    default: str
    help: str
    topic: str = ""

    @property
    def needs_value(self) -> bool:
        return bool(self.argument) and not self.argument.startswith("[")


def initializers(source: str) -> Iterator[str]:
    """The text inside each pair of braces, without comments and without inner pairs."""
    stack, end = [""], 0
    for token in TOKEN.finditer(source):
        stack[-1] += source[end:token.start()]
        end = token.end()
        if token.group() == "{":
            stack.append("")
        elif token.group() == "}":
            yield stack.pop()
        elif token.group().startswith('"'):
            stack[-1] += token.group()


def member(initializer: str, name: str) -> str:
    match = re.search(rf"\.{name} = ((?:{STRING}\s*)+)(?:,|$)", initializer)
    if not match and f".{name} = " in initializer:
        sys.exit(f"generate.py: .{name} is not a plain string in {initializer}")
    return "".join(map(ast.literal_eval, re.findall(STRING, match.group(1)))) if match else ""


def read_options(source: str) -> list[Option]:
    """A kind's own option is defined after those of its keys, and listed before them."""
    kinds, keys = [], []
    for text in initializers(source):
        if '.topic = "' not in text:
            continue
        rest = member(text, "fallback"), member(text, "help"), member(text, "topic")
        if key := re.match(r'\s*"(.*?)", (?:"(.*?)"|NULL)', text):
            keys.append(Option(member(text, "option") or key.group(1), key.group(2) or "", *rest))
        else:
            kinds.append(Option(member(text, "name"), member(text, "argument"), *rest))
    return kinds + keys


def read_all_options(sources: dict[str, str]) -> list[Option]:
    """In the order of --help: the command's own, the library's, then each kind's."""
    texts = [sources["cli/options.c"], sources["config/options.c"]]
    for kind in re.findall(r"&(\w+_kind)\b", sources["vmm/device_kinds.c"]):
        texts.append(next(text for text in sources.values()
                          if f"struct device_kind {kind} = " in text))
    return [option for text in texts for option in read_options(text)]


def read_flags(source: str) -> list[Option]:
    flags = [Option(name.strip('"'), "" if argument == "NULL" else argument.strip('"'), "",
                    ast.literal_eval(text)) for name, argument, text in FLAG.findall(source)]
    if len(flags) != len(re.findall(r"^\t\[\w+\] = ", source, re.M)):
        sys.exit("generate.py: an entry of the table of flags is not three strings or NULLs")
    return flags


def roff(text: str) -> str:
    return text.replace("\\", r"\e").replace("-", r"\-")


def man_entry(option: Option) -> str:
    argument = " " * option.needs_value + roff(option.argument)
    default = f"\nDefault: {roff(option.default)}." if option.default else ""
    return f".TP\n\\fB{roff('--' + option.name)}\\fI{argument}\\fR\n\\&{roff(option.help)}{default}"


def man_topic(name: str, heading: str, options: list[Option]) -> str:
    return "\n".join([f".SS {roff(heading)}"]
                     + [man_entry(option) for option in options if option.topic == name])


def completion_case(option: Option) -> str:
    """What may follow the option: a directory, a file, or the literal words of its argument."""
    if option.argument.startswith("DIR"):
        action = "_vmm_paths -d"
    elif option.argument.startswith(("FILE", "PATH")):
        action = "_vmm_paths -f"
    else:
        choices = option.argument.removeprefix("[=").split("|")
        words = [match.group() for choice in choices
                 if (match := re.match(r"[a-z][a-z_-]*=?", choice))]
        action = f"_vmm_words {' '.join(words)}".strip()
    return f"\t--{option.name}{'' if option.needs_value else '='}) {action} ;;"


def main() -> None:
    version, template, output, *paths = sys.argv[1:]
    sources = {"/".join(Path(path).parts[-2:]): Path(path).read_text() for path in paths}
    options = read_all_options(sources)
    topics = TOPIC.findall(sources["cli/options.c"])
    if strays := [option.name for option in options if option.topic not in dict(topics)]:
        sys.exit(f"generate.py: vmm/cli/options.c lacks the topic of {', '.join(strays)}")
    firecracker = sources["cli/firecracker.c"]
    flags = read_flags(firecracker)
    shared = [option for option in options if option.name not in REFUSED.findall(firecracker)]
    fields = {"VERSION": version,
              "OPTIONS": "\n".join(man_topic(name, heading, options)
                                   for name, heading in topics),
              "NAMES": " ".join(f"--{option.name}" for option in options),
              "FLAGS": "\n".join(map(man_entry, flags)),
              "FLAGNAMES": " ".join(f"--{option.name}" for option in flags + shared),
              "CASES": "\n".join(map(completion_case, options + flags))}
    Path(output).write_text(re.sub(r"@([A-Z]+)@", lambda match: fields[match.group(1)],
                                   Path(template).read_text()))


if __name__ == "__main__":
    main()
