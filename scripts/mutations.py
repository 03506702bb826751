"""Ways to damage one line of right MIR, for `mutate.py`. They go by the text alone, and know no target's opcodes but
those listed here."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    line: str
    # The line after it, and all of the function before it.
    following: str
    function: str
    chance: random.Random


@dataclass(frozen=True)
class Kind:
    # The stage whose output it damages.
    stage: str
    # Found in each line that it applies to.
    pattern: str
    # What takes the place of the line and of the one after it.
    damage: Callable[[Site], list[str]]


REGISTER = r"(?<=renamable )\$\w+"
SPILL_SLOT = r"(from|into) %stack\.\d+\)"
NARROWER = {
    "SD": "SW",
    "LD": "LW",
    "FSD": "FSW",
    "LWU": "LW",
    "LBU": "LB",
    "LDRBBui": "LDRSBWui",
    "MOVZX32rm8": "MOVSX32rm8",
    "MOVSDmr": "MOVSSmr",
}
NARROWABLE = rf"\b({'|'.join(NARROWER)})\b"


def replace_one(site: Site, pattern: str, replacement: Callable[[str], str]) -> list[str]:
    found = site.chance.choice(list(re.finditer(pattern, site.line)))
    return [site.line[: found.start()] + replacement(found[0]) + site.line[found.end() :], site.following]


def other_register(site: Site, pattern: str = REGISTER) -> list[str]:
    def alike(name: str) -> str:
        known = sorted({other for other in re.findall(REGISTER, site.function) if other[:2] == name[:2]})
        others: list[str] = [other for other in known if other != name]
        return site.chance.choice(others or [name])

    return replace_one(site, pattern, alike)


def other_slot(site: Site) -> list[str]:
    slots = re.findall(r"id: (\d+), name: '', type: spill-slot", site.function) or ["0"]
    return [re.sub(r"%stack\.\d+", f"%stack.{site.chance.choice(slots)}", site.line), site.following]


def other_number(site: Site) -> list[str]:
    code, mark, memory = site.line.partition(" ::")
    step = site.chance.choice([-16, -8, -1, 1, 8, 16])
    changed, _ = replace_one(Site(code, "", "", site.chance), r"(?<= )-?\d+(?=,|$)", lambda old: str(int(old) + step))
    return [changed + mark + memory, site.following]


def dropped(site: Site) -> list[str]:
    return [site.following]


def exchanged(site: Site) -> list[str]:
    return [site.following, site.line]


def repeated(site: Site) -> list[str]:
    return [site.line, site.line, site.following]


def substituted(pattern: str, replacement: str) -> Callable[[Site], list[str]]:
    return lambda site: replace_one(site, pattern, lambda _: replacement)


HAS_NUMBER = r"[^:]* -?\d+(,| ::|$)"
KINDS = {
    "dropped spill or reload": Kind("greedy", SPILL_SLOT, dropped),
    "dropped copy": Kind("greedy", r"= COPY ", dropped),
    "changed register": Kind("greedy", REGISTER, other_register),
    "changed argument or result": Kind(
        "greedy",
        r"implicit (killed )?\$(x1[0-7]|[wx][0-7]|[er]di|[er]ax)\b",
        lambda site: other_register(site, r"\$\w+"),
    ),
    "changed slot": Kind("greedy", SPILL_SLOT, other_slot),
    "changed width or extension": Kind(
        "greedy", NARROWABLE, lambda site: replace_one(site, NARROWABLE, NARROWER.__getitem__)
    ),
    "copy made a KILL": Kind("greedy", r"= COPY ", substituted("COPY", "KILL")),
    "exchanged instructions": Kind("greedy", r":: \(|%bb\.\d+$", exchanged),
    "changed branch target": Kind(
        "greedy",
        r"^    [A-Z].*%bb\.\d+",
        lambda site: replace_one(site, r"(?<=%bb\.)\d+", lambda old: str(int(old) - 1)),
    ),
    "false kill flag": Kind("greedy", r", renamable ", substituted(", renamable ", ", killed renamable ")),
    "false undef flag": Kind("greedy", r", renamable ", substituted(", renamable ", ", undef renamable ")),
    "dropped live-in": Kind("frame", r"^    liveins: .*, ", substituted(r"\$\w+(:0x\w+)?, ", "")),
    "dropped frame code": Kind("frame", r"frame-(setup|destroy) (?!CFI)", dropped),
    "repeated frame code": Kind("frame", r"frame-(setup|destroy) (?!CFI)", repeated),
    "exchanged frame code": Kind("frame", r"frame-(setup|destroy) (?!CFI)", exchanged),
    "changed frame amount": Kind("frame", rf"frame-(setup|destroy) (?!CFI){HAS_NUMBER}", other_number),
    "changed stack offset": Kind("frame", rf"^    (?={HAS_NUMBER}).*{SPILL_SLOT}", other_number),
    "changed call-frame information": Kind("frame", r"CFI_INSTRUCTION (def_cfa_offset|offset)", other_number),
}
