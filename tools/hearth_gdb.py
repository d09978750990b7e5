"""gdb commands for hearth's fibers, in a live process or a core file. Load with `source`.

They read the index in runtime/inspect/debugger.cpp, so hearth needs no debug information.
"""

import dataclasses
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, Optional

import gdb
import gdb.unwinder

VERSION = 1
FIELDS = ["next", "callee", "caller", "id", "word", "awaiting", "descriptor", "in_blocking_call",
          "calling_since", "saved", "stack", "extras", "name", "stack_low", "stack_bytes"]
GUARD_BYTES = 16 * 1024  # the least that there is below a stack
PARKED = 2
NEVER = 2**63 - 1

# As Boost.Context saves them on x86-64, from the lowest address.
SAVED_REGISTERS = ["r12", "r13", "r14", "r15", "rbx", "rbp", "rip"]


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def words(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"={count}Q", read(address, 8 * count))


def word(address: int) -> int:
    return words(address, 1)[0]


def string(address: int) -> str:
    return str(gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string())


@dataclasses.dataclass(frozen=True)
class Index:
    runtimes: int
    resume_address: int
    awaited_in_words: int
    offsets: dict[str, int]

    @staticmethod
    def find() -> "Index":
        try:
            address = int(gdb.parse_and_eval("(unsigned long) &hearth_debugger_index"))
        except gdb.error:
            raise gdb.GdbError("This program has no hearth runtime, or its symbols are stripped.") from None
        version, runtimes, resume_address, awaited, *offsets = words(address, 4 + len(FIELDS))
        if version != VERSION:
            raise gdb.GdbError("This script is from another version of hearth than the program.")
        return Index(runtimes, resume_address, awaited, dict(zip(FIELDS, offsets)))


@dataclasses.dataclass(frozen=True)
class Fiber:
    index: Index
    address: int

    def field(self, name: str) -> int:
        return word(self.address + self.index.offsets[name])

    def link(self, name: str) -> Optional["Fiber"]:
        return Fiber(self.index, self.field(name)) if self.field(name) else None

    def name(self) -> str:
        if not self.field("extras"):
            return ""
        start, size = words(self.field("extras") + self.index.offsets["name"], 2)
        text = read(start, min(size, 256)).decode(errors="replace") if size else ""
        return f" {text!a}" if text else ""

    def holds(self, pointer: int) -> bool:
        """Whether it points into this fiber's stack, or into the guard, as after an overflow."""
        stack, offsets = self.field("stack"), self.index.offsets
        if not stack:
            return False
        low = word(stack + offsets["stack_low"])
        return low - GUARD_BYTES < pointer < low + word(stack + offsets["stack_bytes"])

    def is_calling(self) -> bool:
        return self.field("calling_since") != NEVER

    def thread(self, pointers: dict[Any, int]) -> Any:
        return next((thread for thread, pointer in pointers.items() if self.holds(pointer)), None)

    def carried_thread(self) -> Any:
        """Under hearth-run, a thread's own frames are shown beneath its sleeping kernel thread."""
        named = re.match(r" .thread (\d+) \(", self.name())
        threads = gdb.selected_inferior().threads()
        return named and next((thread for thread in threads if thread.ptid[1] == int(named[1])), None)

    def state(self, pointers: dict[Any, int]) -> str:
        if thread := self.thread(pointers):
            return f"running on thread {thread.num}"
        if self.is_calling():
            callee = self.link("callee")
            return "waiting for " + (f"fiber {callee.field('id')}" if callee else "a Scope's children")
        if not self.field("word") & PARKED:
            return "runnable"
        if self.field("in_blocking_call") & 0xFF:
            return "waiting for a blocking() call"
        text = string(word(self.index.awaited_in_words + 8 * (self.field("awaiting") & 0xFF)))
        descriptor = self.field("descriptor") & 0xFFFF_FFFF
        return f"waiting for {text}{descriptor if text.endswith(' ') else ''}"

    def saved_registers(self) -> dict[str, int]:
        saved = self.field("saved")
        context = words(saved, 16)
        if self.index.resume_address == 0 or self.index.resume_address not in context:
            raise gdb.GdbError("Its registers cannot be read: it is mid-switch, this is not x86-64, "
                               "or the core file is from gcore, which drops guarded stacks.")
        end = context.index(self.index.resume_address) + 1
        return {"rsp": saved + 8 * end, **dict(zip(SAVED_REGISTERS, context[end - len(SAVED_REGISTERS):]))}


def runtimes() -> Iterator[list[Fiber]]:
    """Each runtime's fibers that have started, oldest runtime first."""
    index = Index.find()
    entries = [index.runtimes]
    while entries[-1]:
        entries.append(word(entries[-1]))
    for entry in reversed(entries[:-1]):
        _, lists, workers = words(entry, 3)
        fibers: dict[int, Fiber] = {}
        for first in map(word, words(lists, workers)):
            root = Fiber(index, first) if first else None
            while root and root.address not in fibers:
                fiber: Optional[Fiber] = root
                while fiber:
                    fibers[fiber.address] = fiber
                    fiber = fiber.link("callee") if fiber.is_calling() else None
                root = root.link("next")
        yield sorted(fibers.values(), key=lambda fiber: fiber.field("id"))


def stack_pointers() -> dict[Any, int]:
    selected, pointers = gdb.selected_thread(), {}
    if selected is None:
        raise gdb.GdbError("There is no process or core file.")
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        pointers[thread] = int(gdb.newest_frame().read_register("sp"))
    selected.switch()
    return pointers


@dataclasses.dataclass(frozen=True)
class FrameId:
    sp: gdb.Value
    pc: gdb.Value


class Graft(gdb.unwinder.Unwinder):
    """Makes a fiber the caller of the thread's newest frame: a core file's registers cannot be set."""

    def __init__(self) -> None:
        super().__init__("hearth")
        self.registers: dict[str, int] = {}
        self.newest = (0, 0)

    def __call__(self, frame: Any) -> Any:
        if not self.registers:
            return None
        sp, pc = frame.read_register("rsp"), frame.read_register("rip")
        if (int(sp), int(pc)) != self.newest:
            return None
        unwound = frame.create_unwind_info(FrameId(gdb.Value(8).cast(sp.type), pc))
        for name, value in self.registers.items():
            unwound.add_saved_register(name, gdb.Value(value).cast(frame.read_register(name).type))
        return unwound


GRAFT = Graft()
gdb.unwinder.register_unwinder(None, GRAFT, replace=True)


def frames() -> Iterator[Any]:
    frame = gdb.newest_frame()
    while frame is not None:
        yield frame
        frame = frame.older()


def print_frames(chosen: Iterable[Any]) -> None:
    for number, frame in enumerate(chosen):
        place = frame.find_sal()
        source = f" at {place.symtab.filename}:{place.line}" if place.symtab else ""
        print(f"#{number:<3}{frame.pc():#018x} in {frame.name() or '??'}{source}")


def print_backtrace(fiber: Fiber, others: list[Fiber]) -> None:
    if not fiber.field("stack"):
        raise gdb.GdbError("It has not started.")
    innermost = fiber
    while innermost.is_calling():
        innermost = next((f for f in others if f.link("caller") == innermost), None) or fiber
        if innermost == fiber:
            raise gdb.GdbError("It is in the middle of a call to another fiber; step and try again.")
    selected = gdb.selected_thread()
    try:
        if thread := innermost.thread(stack_pointers()):
            thread.switch()
        else:
            newest = gdb.newest_frame()
            GRAFT.newest = (int(newest.read_register("sp")), int(newest.read_register("pc")))
            GRAFT.registers = innermost.saved_registers()
            gdb.invalidate_cached_frames()
        print_frames(frame for frame in frames() if fiber.holds(int(frame.read_register("sp"))))
        if thread := fiber.carried_thread():
            print(f"It carries thread {thread.num}:")
            GRAFT.registers = {}
            thread.switch()
            print_frames(frames())
    finally:
        GRAFT.registers = {}
        gdb.invalidate_cached_frames()
        selected.switch()


class Fibers(gdb.Command):
    """List hearth's fibers that have started, with what each is doing.
Usage: hearth-fibers"""

    def invoke(self, argument: str, from_tty: bool) -> None:
        pointers = stack_pointers()
        for number, fibers in enumerate(runtimes(), start=1):
            print(f"runtime {number}")
            for fiber in fibers:
                print(f"fiber {fiber.field('id')}{fiber.name()}: {fiber.state(pointers)}")


class Backtrace(gdb.Command):
    """Show the backtrace of one of hearth's fibers, or of all.
Usage: hearth-bt [ID]"""

    def invoke(self, argument: str, from_tty: bool) -> None:
        pointers, found = stack_pointers(), False
        for fibers in runtimes():
            for fiber in fibers:
                if argument.strip() in ("", str(fiber.field("id"))):
                    found = True
                    print(f"fiber {fiber.field('id')}{fiber.name()}: {fiber.state(pointers)}")
                    try:
                        print_backtrace(fiber, fibers)
                    except (gdb.GdbError, gdb.MemoryError) as error:
                        print(error)
        if not found:
            raise gdb.GdbError("There is no such fiber; hearth-fibers lists them.")


Fibers("hearth-fibers", gdb.COMMAND_STATUS)
Backtrace("hearth-bt", gdb.COMMAND_STACK)
