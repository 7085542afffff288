"""Checks a DRAM command log against the timing rules. It shares no code with the controller.

Where the controller keeps earliest ticks, this looks back at the commands themselves.
"""

import re
from typing import NamedTuple

LINE = re.compile(r": (\w+) rank (\d+)(?: bank (\d+) (?:row|address) (\w+))? at (\d+)$")


class Command(NamedTuple):
    tick: int
    name: str
    rank: int
    bank: int | None
    number: int | None  # A row, or an address.


def parse(log):
    found = (LINE.search(line).groups() for line in log.splitlines())
    commands = [
        Command(int(t), name, int(rank), bank and int(bank), n and int(n, 0)) for name, rank, bank, n, t in found
    ]
    return sorted(commands, key=lambda command: command.tick)


def broken_rules(commands, dram, **changed):
    """The names of the rules that some command breaks. `changed` holds times, in ticks, in place of the DRAM's."""
    t = {name: int(getattr(dram, name) * 10**12) for name in dram._parameters if name.startswith("t")} | changed
    broken, rows, activates, refreshes, last = set(), {}, {}, {}, {}

    def data(command):
        start = command.tick + t["tCL" if command.name == "RD" else "tCWL"]
        return start, start + t["tBURST"]

    def require(rule, tick, key, since=lambda command: command.tick):
        if key in last and tick < since(last[key]) + t[rule]:
            broken.add(rule)

    def data_end(command):
        return data(command)[1]

    for c in commands:
        bank = "bank", c.rank, c.bank
        group, rank = ("group", c.rank, (c.bank or 0) % dram.bank_groups_per_rank), ("rank", c.rank)
        require("tRFC", c.tick, ("REF", rank))
        done = refreshes.get(c.rank, 0)
        if c.name != "PRE" and c.tick > (done + 1) * t["tREFI"] + 200_000:  # Closing the rows may take 200 ns.
            broken.add("tREFI")
        if c.name == "ACT":
            broken |= {"an open bank is activated"} if bank in rows else set()
            rows[bank] = c.number
            require("tRP", c.tick, ("PRE", bank))
            require("tRRD", c.tick, ("ACT", rank))
            require("tRRD_L", c.tick, ("ACT", group))
            earlier = activates.setdefault(rank, [])
            if len(earlier) >= dram.activation_limit and c.tick < earlier[-dram.activation_limit] + t["tXAW"]:
                broken.add("tXAW")
            earlier.append(c.tick)
        elif c.name == "PRE":
            broken |= {"a row that is not open is precharged"} if rows.pop(bank, None) != c.number else set()
            require("tRAS", c.tick, ("ACT", bank))
            require("tRTP", c.tick, ("RD", bank))
            require("tWR", c.tick, ("WR", bank), data_end)
        elif c.name == "REF":
            broken |= {"a rank with an open row is refreshed"} if any(key[1] == c.rank for key in rows) else set()
            require("tRP", c.tick, ("PRE", rank))
            refreshes[c.rank] = done + 1
        else:
            rest, own_bank = divmod(c.number // dram.row_size, dram.banks_per_rank)
            row, own_rank = divmod(rest, dram.ranks_per_channel)
            if (own_rank, own_bank, row) != (c.rank, c.bank, rows.get(bank)):
                broken.add("the address is not in the open row")
            require("tRCD", c.tick, ("ACT", bank))
            for name in ("RD", "WR"):
                require("tCCD_L", c.tick, (name, group))
                for other in range(dram.ranks_per_channel):
                    if (name, ("rank", other)) in last and data(c)[0] < data_end(last[name, ("rank", other)]):
                        broken.add("tBURST")
                    if other != c.rank:
                        require("tCS", data(c)[0], (name, ("rank", other)), data_end)
            if c.name == "RD":
                require("tWTR", c.tick, ("WR", rank), data_end)
                require("tWTR_L", c.tick, ("WR", group), data_end)
            else:
                require("tRTW", c.tick, ("RD", rank), lambda read: read.tick + t["tBURST"])
        last.update({(c.name, scope): c for scope in (bank, group, rank)})
    return broken
