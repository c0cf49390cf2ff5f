"""Times calls under Frida's Interceptor, attached to this process, for benches/calls.rs.

Prints one line for each kind of hook: its name, a tab, and nanoseconds per call for each round.
"""

import ctypes
import os
import sys

import frida  # type: ignore[import-not-found, unused-ignore]

CALLS = 200_000

# Native callbacks are Frida's fastest kind.
SCRIPT = """
const hits = Memory.alloc(8);
const callbacks = new CModule(`
    extern long hits;
    void on_enter(void* context) { hits++; }
    void on_leave(void* context) {}
`, { hits });
rpc.exports = {
    hook(address, around) {
        Interceptor.detachAll();
        hits.writeU64(0);
        const onEnter = callbacks.on_enter, onLeave = callbacks.on_leave;
        Interceptor.attach(ptr(address), around ? { onEnter, onLeave } : { onEnter });
        Interceptor.flush();
    },
    hits: () => hits.readU64().toNumber(),
};
"""


def main(path: str, rounds: int) -> None:
    library = ctypes.CDLL(path)
    library.time_calls.argtypes = [ctypes.c_long]
    library.time_calls.restype = ctypes.c_double
    address = str(ctypes.cast(library.subject, ctypes.c_void_p).value)
    session = frida.attach(os.getpid())
    script = session.create_script(SCRIPT)
    script.load()
    for name, around in (("Frida, onEnter in C", False), ("Frida, with onLeave", True)):
        script.exports_sync.hook(address, around)
        times = [library.time_calls(CALLS) for _ in range(rounds)]
        if script.exports_sync.hits() != CALLS * rounds:
            sys.exit("Frida did not see every call")
        print(name, " ".join(map(str, times)), sep="\t", flush=True)
    session.detach()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
