"""Checks a DRAM command log against the timing rules. It shares no code with the controller.

Where the controller keeps earliest ticks, this looks back at the commands themselves.
"""

import re
from collections import Counter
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


def locate(address, dram):
    """The rank, the bank and the row of an address."""
    banks = dram.banks_per_rank * dram.ranks_per_channel
    row, bank = divmod(address // dram.row_size, banks)
    if dram.addr_mapping == "RoCoRaBaCh":
        bank = address // dram.burst_size % banks
    elif dram.addr_mapping == "Xor":
        bank ^= row % banks
    return *divmod(bank, dram.banks_per_rank), row


def most_commands_in_a_window(commands, ticks):
    """Precharges are left out, since one that a column command brings with it takes no cycle."""
    return max(Counter(c.tick // ticks for c in commands if c.name in ("ACT", "RD", "WR")).values())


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

    def on_the_bus(command):
        """The stretches of a burst's data: one, or two halves with a gap."""
        (start, end), half = data(command), t["tBURST_MIN"]
        return [(start, start + half), (end - half, end)] if dram.tBURST_MIN != dram.tBURST else [(start, end)]

    bursts = []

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
            if locate(c.number, dram) != (c.rank, c.bank, rows.get(bank)):
                broken.add("the address is not in the open row")
            require("tRCD" if c.name == "RD" else "tRCD_WR", c.tick, ("ACT", bank))
            earlier = [stretch for burst in bursts[-3:] for stretch in on_the_bus(burst)]
            if any(start < until and since < end for start, end in on_the_bus(c) for since, until in earlier):
                broken.add("tBURST")
            if bursts and data(c)[0] < data(bursts[-1])[0]:
                broken.add("the data is out of order")
            bursts.append(c)
            for name in ("RD", "WR"):
                require("tCCD_L", c.tick, (name, group))
                for other in range(dram.ranks_per_channel):
                    if other != c.rank:
                        require("tCS", data(c)[0], (name, ("rank", other)), data_end)
            if c.name == "RD":
                require("tWTR", c.tick, ("WR", rank), data_end)
                require("tWTR_L", c.tick, ("WR", group), data_end)
            else:
                require("tRTW", c.tick, ("RD", rank), lambda read: read.tick + t["tBURST"])
        last.update({(c.name, scope): c for scope in (bank, group, rank)})
    return broken
