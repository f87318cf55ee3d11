# SPDX-License-Identifier: Apache-2.0
"""Fuzz the pin ABI and the parsers. With no TARGET, all that run in user space, in turn."""

import argparse
import random
import signal
import sys
from pathlib import Path

from . import FuzzError, afl, build, campaign, coverage, plants, say
from .targets import LabTarget, Target, lab_targets, user_targets

EXIT_FINDING = 1
EXIT_FAILURE = 2
CORPUS_MODES = ("replay", "check", "save", "afl", "coverage", "plant")


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to {2**31 - 1}")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/fuzz", description=__doc__,
        epilog="The status is 1 after a finding, and 2 if it could not run. See docs/fuzzing.md.")
    parser.add_argument("target", nargs="?", metavar="TARGET")
    parser.add_argument("--seconds", type=positive, default=60, metavar="N",
                        help="how long to run each target (default: 60)")
    parser.add_argument("--seed", type=positive, default=random.randrange(1, 2**31), metavar="N",
                        help="for the random choices (default: a new one)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="list the targets")
    mode.add_argument("--replay", type=Path, metavar="FILE", help="run TARGET on one input")
    mode.add_argument("--check", action="store_true",
                      help="replay the committed inputs and fuzz briefly, as the tests do")
    mode.add_argument("--save", action="store_true",
                      help="minimise the corpus, and pack it into tests/fuzz/corpus")
    mode.add_argument("--afl", action="store_true", help="fuzz with AFL++ in place of libFuzzer")
    mode.add_argument("--coverage", action="store_true",
                      help="show the lines that the corpus reaches (default: in pin/ and the "
                           "walkers)")
    mode.add_argument("--plant", action="store_true",
                      help="plant bugs in a copy of the tree, and time how soon each is found")
    arguments = parser.parse_args()
    if arguments.replay and not arguments.target:
        parser.error("--replay needs a TARGET")
    return arguments


def all_targets() -> list[Target | LabTarget]:
    return [*user_targets(), *lab_targets()]


def find(name: str) -> Target | LabTarget:
    for target in all_targets():
        if target.name.replace("-", "_") == name.replace("-", "_"):
            return target
    raise FuzzError(f"there is no target '{name}'",
                    "choose from: " + ", ".join(target.name for target in all_targets()))


def run_one(target: Target, arguments: argparse.Namespace) -> bool:
    if arguments.replay:
        return campaign.replay(target, arguments.replay)
    if arguments.check:
        return campaign.check(target)
    if arguments.save:
        return campaign.save(target)
    engine = afl.fuzz if arguments.afl else campaign.fuzz
    return engine(target, arguments.seconds, arguments.seed)


def run(arguments: argparse.Namespace) -> bool:
    if arguments.list:
        for target in all_targets():
            print(f"{target.name:16} {target.summary}")
        return True
    chosen = find(arguments.target) if arguments.target else None
    if isinstance(chosen, LabTarget):
        if any(vars(arguments)[mode] for mode in CORPUS_MODES):
            raise FuzzError(f"{chosen.name} runs in the lab, and has no corpus",
                            "give it only --seconds and --seed")
        return chosen.run(arguments.seconds, arguments.seed)

    targets = [chosen] if chosen else user_targets()
    build.set_up("build", "fuzz", *["afl"] * arguments.afl)
    if arguments.plant:
        return plants.hunt(targets, arguments.seconds, arguments.seed)
    if arguments.coverage:
        return bool(coverage.report(targets, [])) if chosen else coverage.report_pins(targets)
    build.SANITIZED.make(targets)
    return all([run_one(target, arguments) for target in targets])


def main() -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return 0 if run(parse()) else EXIT_FINDING
    except FuzzError as error:
        if error.log:
            print(error.log, file=sys.stderr)
        say(f"{error}\n      {error.cure}")
    except OSError as error:
        say(str(error))
    except KeyboardInterrupt:
        say("interrupted; the corpus is kept")
        return 128 + signal.SIGINT
    return EXIT_FAILURE


if __name__ == "__main__":
    sys.exit(main())
