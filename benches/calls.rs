//! The cost of a hooked call, beside a plain indirect call and Frida's Interceptor.
//!
//! `cargo bench --bench calls`. Frida is measured if `python3` can import it.

mod figures;
#[path = "../tests/native/mod.rs"]
mod native;

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use figures::{excess, median, show};
use hookspot::patch::{Action, Handler, Hook, Next, Signature, Site};

const ROUNDS: usize = 31;
const CALLS: u64 = 2_000_000;

struct Nothing;
impl Handler for Nothing {}

unsafe extern "C" fn visit_nothing(a: usize, b: usize, c: usize, _: usize, next: Next) -> usize {
    // SAFETY: the call goes on as it came.
    unsafe { next(a, b, c) }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    On,
    Off,
    TwoThreads,
    SseOnly,
}

fn main() {
    let folder = native::scratch();
    let flags = ["-falign-loops=64"];
    let library = native::compile("benches/calls.cpp", folder.path().join("libcalls.so"), &flags);
    let image = native::load(&library);
    let symbol = |name| image.find(name).unwrap();
    // SAFETY: this is the function's type.
    let time_calls: extern "C" fn(u64) -> f64 =
        unsafe { std::mem::transmute(symbol("time_calls").address) };
    let (slot, entry) = (Site::slot(symbol("slot").address), Site::entry(&symbol("subject")));

    let handler = || Arc::new(Nothing);
    let visit = Action::Visit { function: visit_nothing, context: 0 };
    let cases = [
        ("slot, off", slot, Action::Count, Mode::Off, Some(0)),
        ("slot, Count", slot, Action::Count, Mode::On, Some(3)),
        ("slot, Count, 2 threads", slot, Action::Count, Mode::TwoThreads, Some(3)),
        ("slot, Visit", slot, visit, Mode::On, None),
        ("slot, Enter", slot, Action::Enter(handler()), Mode::On, None),
        ("entry, off", entry, Action::Count, Mode::Off, Some(2)),
        ("entry, Count", entry, Action::Count, Mode::On, Some(10)),
        ("entry, Enter", entry, Action::Enter(handler()), Mode::On, None),
        ("entry, Enter, SSE only", entry, Action::Enter(handler()), Mode::SseOnly, None),
        ("entry, Around", entry, Action::Around(handler()), Mode::On, None),
    ];
    let time = |mode| {
        let other = (mode == Mode::TwoThreads).then(|| thread::spawn(move || time_calls(CALLS)));
        let time = time_calls(CALLS);
        other.map_or(time, |other| time.max(other.join().unwrap()))
    };
    let measure = |site, action: &Action, mode| {
        let mut signature = Signature::default();
        signature.sse_only = mode == Mode::SseOnly;
        // SAFETY: the function takes one integer, and the library stays loaded.
        let hook = unsafe { Hook::new(site, action.clone(), signature) }.unwrap();
        hook.arm().unwrap();
        if mode == Mode::Off {
            hook.disarm().unwrap();
        }
        let time = time(mode);
        let counts = mode != Mode::Off && !matches!(action, Action::Visit { .. });
        let threads = if mode == Mode::TwoThreads { 2 } else { 1 };
        assert_eq!(hook.hits(), u64::from(counts) * threads * CALLS);
        time
    };

    // The cases take turns, so that a noisy moment touches them all alike.
    let (mut plain, mut times) = (Vec::new(), vec![Vec::new(); cases.len()]);
    // Two processors may be one core, where a plain call is slower too.
    let mut both_plain = Vec::new();
    for _ in 0..ROUNDS {
        plain.push(time(Mode::Off));
        both_plain.push(time(Mode::TwoThreads));
        for ((_, site, action, mode, _), times) in cases.iter().zip(&mut times) {
            times.push(measure(*site, action, *mode));
        }
    }
    println!("Thread CPU time for a call, in ns. {}\n", figures::LEGEND);
    show("plain indirect call", &plain, "");
    show("plain, 2 threads", &both_plain, "");
    for ((name, .., mode, target), times) in cases.iter().zip(&times) {
        let base = if *mode == Mode::TwoThreads { &both_plain } else { &plain };
        let target = target.map_or(String::new(), |it| format!("at most {it}"));
        show(&format!("added by {name}"), &excess(times, base), &target);
    }
    match frida(&library) {
        Ok(rows) => rows.iter().for_each(|(name, times)| {
            show(&format!("added by {name}"), &excess(times, &[median(&plain); ROUNDS]), "")
        }),
        Err(cause) => println!("\nFrida was not measured (`pip install frida`): {cause}"),
    }
}

fn frida(library: &Path) -> Result<Vec<(String, Vec<f64>)>, String> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/calls_frida.py");
    let output = Command::new("python3").arg(script).arg(library).arg(ROUNDS.to_string()).output();
    let output = output.map_err(|error| error.to_string())?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        return Err(messages.lines().last().map_or(output.status.to_string(), String::from));
    }
    let row = |(name, times): (&str, &str)| {
        (name.into(), times.split(' ').map(|time| time.parse().unwrap()).collect())
    };
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.lines().filter_map(|line| line.split_once('\t')).map(row).collect())
}
