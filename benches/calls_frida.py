"""Times calls under Frida's Interceptor, attached to a child process, for benches/calls.rs.

Prints one line for each kind of hook: its name, a tab, and nanoseconds per call for each round.
"""

import ctypes
import signal
import subprocess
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


def serve(path: str) -> None:
    """Prints the function's address, then answers each number of rounds with their times."""
    library = ctypes.CDLL(path)
    library.time_calls.argtypes = [ctypes.c_long]
    library.time_calls.restype = ctypes.c_double
    print(ctypes.cast(library.subject, ctypes.c_void_p).value, flush=True)
    for rounds in sys.stdin:
        print(*(library.time_calls(CALLS) for _ in range(int(rounds))), flush=True)


def measure(path: str, rounds: int) -> None:
    signal.alarm(60)  # Frida waits for ever where it cannot attach.
    command, pipe = [sys.executable, __file__, path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        assert child.stdin and child.stdout
        address = child.stdout.readline().strip()
        session = frida.attach(child.pid)
        script = session.create_script(SCRIPT)
        script.load()
        for name, around in (("Frida, onEnter", False), ("Frida, with onLeave", True)):
            script.exports_sync.hook(address, around)
            print(rounds, file=child.stdin, flush=True)
            times = child.stdout.readline().strip()
            if script.exports_sync.hits() != CALLS * rounds:
                sys.exit("Frida did not see every call")
            print(name, times, sep="\t", flush=True)
        session.detach()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        serve(sys.argv[1])
