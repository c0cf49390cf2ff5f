//! How a message names one of the agent's options: in the form that the user has typed.
//!
//! Whoever started the agent with `hookspot run` or `hookspot attach` knows `--max-size 1G`, and
//! whoever wrote `-agentpath` knows `max-size=1G`. A process has one session, and so one form.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static AS_FLAGS: AtomicBool = AtomicBool::new(false);

/// Says whether the options of this process were typed as flags of the `hookspot` command.
pub fn use_flags(as_flags: bool) {
    AS_FLAGS.store(as_flags, Relaxed);
}

pub fn uses_flags() -> bool {
    AS_FLAGS.load(Relaxed)
}

/// `--file` or `file=`.
pub fn option(name: &str) -> String {
    if uses_flags() { format!("--{name}") } else { format!("{name}=") }
}

/// `--table FILE` or `table=FILE`. A flag is true by itself.
pub fn setting(name: &str, value: &str) -> String {
    match (uses_flags(), value) {
        (true, "true") => option(name),
        (true, _) => format!("--{name} {value}"),
        (false, _) => format!("{name}={value}"),
    }
}

/// Both forms, for the reader of a recording, which does not say how its agent was started.
pub fn either(name: &str, value: &str) -> String {
    format!("--{name} {value} ({name}={value} in -agentpath)")
}
