//! Steers `shim.c`, which injects faults from outside: the agent under test has no code for it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::common::{Java, run, wait_for};

// The calls that can be struck.
pub const MALLOC: i64 = 1;
pub const MMAP: i64 = 2;
pub const CLOCK: i64 = 4;
pub const WRITE: i64 = 8;
pub const RENAME: i64 = 16;

#[derive(Clone, Copy)]
pub enum Effect {
    /// With this `errno`.
    Fail(i32),
    /// Until [`Plan::end`].
    Hang,
    /// SIGKILL; in a write, after half of the bytes.
    Kill,
}

#[derive(Clone, Copy)]
pub struct Fault {
    calls: i64,
    effect: Effect,
    in_hooks_only: bool,
    first: i64,
    last: i64,
}

impl Fault {
    /// Strikes each of these `calls`.
    pub fn new(calls: i64, effect: Effect) -> Self {
        Self { calls, effect, in_hooks_only: false, first: 1, last: i64::MAX }
    }

    /// Spares the calls before this one, counting from 1.
    pub fn from(self, first: i64) -> Self {
        Self { first, ..self }
    }

    pub fn only(self, number: i64) -> Self {
        Self { first: number, last: number, ..self }
    }

    /// Spares the agent's own threads.
    pub fn in_hooks(self) -> Self {
        Self { in_hooks_only: true, ..self }
    }
}

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fault-shim.so");
    let partial = library.with_extension(std::process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/shim.c");
    run(Command::new("cc").args(["-O1", "-shared", "-fPIC", source, "-o"]).arg(&partial)).success();
    std::fs::rename(partial, &library).unwrap();
    library
});

/// The words of the shim's `plan`.
pub struct Plan(File);

impl Plan {
    const SEEN: u64 = 6;
    const STRUCK: u64 = 7;

    /// Preloads the shim, with no fault as yet.
    pub fn preload(java: Java) -> (Java, Self) {
        let path = java.dir().join("plan");
        let file = File::create_new(&path).unwrap();
        file.set_len(4096).unwrap();
        (java.env("LD_PRELOAD", &*SHIM).env("FAULT_PLAN", path), Self(file))
    }

    pub fn begin(&self, fault: Fault) {
        let (effect, error) = match fault.effect {
            Effect::Fail(error) => (1, error.into()),
            Effect::Hang => (2, 0),
            Effect::Kill => (3, 0),
        };
        self.end();
        let words = [effect, fault.in_hooks_only.into(), error, fault.first, fault.last, 0, 0];
        self.0.write_all_at(words.map(i64::to_ne_bytes).as_flattened(), 8).unwrap();
        self.0.write_all_at(&fault.calls.to_ne_bytes(), 0).unwrap();
    }

    pub fn end(&self) {
        self.0.write_all_at(&[0; 8], 0).unwrap();
    }

    /// How many of the chosen calls there have been, struck or spared.
    pub fn seen(&self) -> i64 {
        self.word(Self::SEEN)
    }

    pub fn has_struck(&self) -> bool {
        self.word(Self::STRUCK) > 0
    }

    #[track_caller]
    pub fn await_strike(&self) {
        wait_for("the fault to strike", || self.has_struck().then_some(()));
    }

    fn word(&self, index: u64) -> i64 {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, 8 * index).unwrap();
        i64::from_ne_bytes(bytes)
    }
}
