//! gdb finds the callers from within a hook.

use hookspot::patch::{Action, Next};

use crate::subject::{Subject, armed, around, enter, in_own_process};

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn stop_in_debugger(context: usize) {
    std::hint::black_box(context);
}

/// A visit has no frame but its function's.
#[unsafe(no_mangle)]
unsafe extern "C" fn hookspot_visit(a: usize, b: usize, c: usize, _: usize, next: Next) -> usize {
    stop_in_debugger(a);
    // SAFETY: the call goes on as it came.
    unsafe { next(a, b, c) }
}

#[inline(never)]
fn outermost_caller(subject: &Subject) {
    assert_eq!(subject.function("add")(1, 2), 3);
}

#[test]
fn gdb_unwinds_through_every_frame() {
    const STOPS: usize = 8;
    let mut gdb = vec!["gdb", "-batch", "-nx", "-ex", "handle all nostop noprint pass"];
    gdb.extend(["-ex", "break stop_in_debugger", "-ex", "run"]);
    gdb.extend(["-ex", "echo STOP\\n", "-ex", "backtrace 24", "-ex", "continue"].repeat(STOPS));
    gdb.push("--args");
    if let Some(output) = in_own_process(&gdb) {
        let traces: Vec<&str> = output.split("STOP\n").skip(1).collect();
        assert_eq!(traces.len(), STOPS, "{output}");
        for trace in &traces {
            let frame = trace.find(" in hookspot_").unwrap_or_else(|| panic!("{trace}"));
            assert!(trace[frame..].contains("outermost_caller"), "{trace}");
        }
        // The last hook's handler ran beneath the frame from which another calls the original.
        assert_eq!(traces[STOPS - 1].matches(" in hookspot_handler_frame").count(), 2, "{output}");
        return;
    }
    let subject = Subject::load();
    let (slot, entry) = (subject.adder_slot("Adder::add"), subject.entry("add"));
    let stop = |_: &mut hookspot::patch::Call| stop_in_debugger(0);
    for (site, action) in [
        (slot, enter(stop)),
        (slot, around(stop, stop)),
        (slot, Action::Visit { function: hookspot_visit, context: 0 }),
        (entry, enter(stop)),
        (entry, around(stop, stop)),
    ] {
        let _hook = armed(site, action);
        outermost_caller(&subject);
    }
    let _hooks = [armed(entry, around(|_| {}, |_| {})), armed(slot, enter(stop))];
    outermost_caller(&subject);
}
