# SPDX-License-Identifier: Apache-2.0
"""Fill the template of the man page or of the completion in from the library's table of options.

A cross build cannot run vmm to ask it, so this reads the table from vmm/config/options.c, once the C
preprocessor has been over it. Firecracker's flags are in a table of firecracker.c.

usage: generate.py PREPROCESSED FIRECRACKER_C VERSION TEMPLATE OUTPUT
"""

import ast
import re
import sys
from pathlib import Path
from typing import NamedTuple

STRING = r'"(?:[^"\\]|\\.)*"'
FIELD = rf"\s*((?:{STRING}\s*)+|\(\(void\s*\*\)0\))\s*"
FLAG = re.compile(rf"\] = \{{ ({STRING}), ({STRING}|NULL),\s*({STRING}) \}}")
REFUSED = re.compile(r'\{ "([a-z-]+)", FOR_RUN \}')
ENTRY = re.compile(r"\{\s*\{" + ",".join([FIELD] * 4) + r"\}")


class Option(NamedTuple):
    name: str
    argument: str
    default: str
    help: str

    @property
    def needs_value(self) -> bool:
        return bool(self.argument) and not self.argument.startswith("[")


def read_options(source: str) -> list[Option]:
    table = source[source.index("struct option options[]"):]
    table = table[:table.index("\n};")]
    options = [Option(*("".join(map(ast.literal_eval, re.findall(STRING, field)))
                        for field in entry)) for entry in ENTRY.findall(table)]
    if len(options) != len(re.findall(r"\{\s*\{", table)):
        sys.exit("generate.py: an entry of the table of options is not four strings or NULLs")
    return options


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
    source, firecracker_c, version, template, output = sys.argv[1:]
    options = read_options(Path(source).read_text())
    firecracker = Path(firecracker_c).read_text()
    flags = read_flags(firecracker)
    shared = [option for option in options if option.name not in REFUSED.findall(firecracker)]
    fields = {"VERSION": version,
              "OPTIONS": "\n".join(map(man_entry, options)),
              "NAMES": " ".join(f"--{option.name}" for option in options),
              "FLAGS": "\n".join(map(man_entry, flags)),
              "FLAGNAMES": " ".join(f"--{option.name}" for option in flags + shared),
              "CASES": "\n".join(map(completion_case, options + flags))}
    Path(output).write_text(re.sub(r"@([A-Z]+)@", lambda match: fields[match.group(1)],
                                   Path(template).read_text()))


if __name__ == "__main__":
    main()
