//! What the JIT probes share: the VM's clock, and a bounded buffer of events that name methods.

use std::mem;
use std::sync::{Arc, Mutex};

use super::{Context, Error, Hooks, Phase, Signal, lock, now_ms};
use crate::hotspot::Method;
use crate::recording::{Batch, MethodName};

/// The most events in a buffer, whatever a table says. A batch must fit in one record.
const MAX_EVENTS: usize = 1 << 17;
/// The names in a buffer stop growing at this many bytes.
const MAX_TEXT: usize = 8 << 20;
const RECENT_NAMES: usize = 4096;

/// VM time: what `-XX:+PrintCompilation` and `-Xlog` show.
#[derive(Clone, Copy)]
pub(super) struct Clock(extern "C" fn() -> u64);

impl Clock {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let address = context.symbol("jit-clock")?;
        // SAFETY: the row names a function without parameters that any thread may call.
        Ok(Self(unsafe { mem::transmute::<usize, extern "C" fn() -> u64>(address) }))
    }

    pub fn micros(self) -> u64 {
        self.0() / 1000
    }
}

/// The positive `[[value]]` row `name`.
pub(super) fn positive(context: &Context, name: &str) -> Result<usize, Error> {
    let value = usize::try_from(context.integer(name)?).ok().filter(|&value| value > 0);
    value.ok_or_else(|| Error::Refused(format!("the value {name:?} must be above zero")))
}

/// Whether all of a probe's hooks have been at work while it was on.
#[derive(Default)]
pub(super) struct Coverage {
    /// That of the hooks at the last look, while the probe is on.
    generation: Option<u64>,
    partial: bool,
}

impl Coverage {
    /// Patches the hooks in.
    pub fn start(&mut self, hooks: &Hooks) -> Result<(), Error> {
        hooks.apply()?;
        self.generation = Some(hooks.generation());
        Ok(())
    }

    /// Switches the hooks off. False if they were.
    pub fn stop(&mut self, hooks: &Hooks) -> bool {
        self.partial = self.was_partial(hooks);
        hooks.disarm();
        self.generation.take().is_some()
    }

    /// Whether a single hook has been off or has failed since the last call.
    pub fn was_partial(&mut self, hooks: &Hooks) -> bool {
        let now = hooks.generation();
        let before = self.generation.as_mut().map(|generation| mem::replace(generation, now));
        mem::take(&mut self.partial) || before.is_some_and(|it| it != now || !hooks.is_whole())
    }
}

/// Events on their way from hooks to the writer thread. No holder of its lock waits for the JVM.
pub(super) struct Events<E> {
    pending: Mutex<Pending<E>>,
    capacity: usize,
    signal: Arc<Signal>,
    pub clock: Clock,
}

struct Pending<E> {
    events: Vec<E>,
    names: Names,
    dropped: u64,
    earlier: u64,
    /// Whether to write a batch even if it is empty.
    announce: bool,
    partial: bool,
    /// While the VM starts there is no recording yet to be woken for.
    has_writer: bool,
}

/// The names in a buffer, copied while their classes are sure to be loaded.
#[derive(Default)]
pub(super) struct Names {
    text: Vec<u8>,
    ends: Vec<usize>,
    /// By a hash of its method's address, the name that was last added. Addresses are used again
    /// after unloading, so a hit is only a guess.
    recent: Vec<u32>,
}

impl<E> Events<E> {
    /// `capacity` names the row that says how many events may wait.
    pub fn new(context: &Context, capacity: &str) -> Result<Self, Error> {
        let pending = Pending {
            events: Vec::new(),
            names: Names::default(),
            dropped: 0,
            earlier: 0,
            announce: false,
            partial: false,
            has_writer: context.phase != Phase::Load,
        };
        Ok(Self {
            pending: pending.into(),
            capacity: positive(context, capacity)?.min(MAX_EVENTS),
            signal: context.signal.clone(),
            clock: Clock::new(context)?,
        })
    }

    /// Adds the event that `make` gives, or counts it as dropped.
    pub fn push(&self, make: impl FnOnce(&mut Names) -> E) {
        let mut pending = lock(&self.pending);
        let (events, text) = (pending.events.len(), pending.names.text.len());
        if events >= self.capacity || text >= MAX_TEXT {
            pending.dropped += 1;
            return;
        }
        let event = make(&mut pending.names);
        pending.events.push(event);
        let half_full = events == self.capacity / 2
            || (text < MAX_TEXT / 2 && pending.names.text.len() >= MAX_TEXT / 2);
        let wake = half_full && pending.has_writer;
        drop(pending);
        if wake {
            self.signal.wake();
        }
    }

    /// Counts an event that could not be read.
    pub fn lose(&self) {
        lock(&self.pending).dropped += 1;
    }

    /// Makes the next [`take`](Self::take) give a batch, to show readers that the probe was on.
    pub fn announce(&self) {
        lock(&self.pending).announce = true;
    }

    /// Empties the buffer. `partial` is what [`Coverage::was_partial`] says.
    pub fn take(&self, partial: bool) -> Option<Batch<E>> {
        let mut pending = lock(&self.pending);
        pending.has_writer = true;
        let was_partial = mem::replace(&mut pending.partial, partial);
        let news = mem::take(&mut pending.announce) || (partial && !was_partial);
        let (events, dropped) = (mem::take(&mut pending.events), mem::take(&mut pending.dropped));
        if events.is_empty() && dropped == 0 && !news {
            return None;
        }
        let (names, earlier) = (mem::take(&mut pending.names), pending.earlier);
        pending.earlier += events.len() as u64 + dropped;
        drop(pending);
        Some(Batch {
            vm_start_ms: now_ms().saturating_sub(self.clock.micros() / 1000),
            earlier,
            dropped,
            partial,
            methods: (0..names.ends.len()).map(|at| MethodName::from_java(names.get(at))).collect(),
            events,
        })
    }
}

impl Names {
    /// The index of a method's name.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub fn of(&mut self, method: Method) -> u32 {
        self.add(method.address(), &method.name())
    }

    /// The index of the name that is made of `pieces`, for a method that is or was at `address`.
    pub fn add(&mut self, address: usize, pieces: &[&[u8]]) -> u32 {
        self.recent.resize(RECENT_NAMES, u32::MAX);
        let slot = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % RECENT_NAMES;
        let guess = self.recent[slot] as usize;
        let is_same = |name: &[u8]| {
            let rest = pieces.iter().try_fold(name, |rest, piece| rest.strip_prefix(*piece));
            rest.is_some_and(<[u8]>::is_empty)
        };
        if guess >= self.ends.len() || !is_same(self.get(guess)) {
            self.recent[slot] = self.ends.len() as u32;
            pieces.iter().for_each(|piece| self.text.extend_from_slice(piece));
            self.ends.push(self.text.len());
        }
        self.recent[slot]
    }

    fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[index]]
    }
}

#[cfg(test)]
mod tests {
    use super::Names;

    #[test]
    fn a_reused_address_gets_its_own_name() {
        let mut names = Names::default();
        let first = names.add(64, &[b"A.", b"f:()V"]);
        assert_eq!(names.add(64, &[b"A.f:", b"()V"]), first);
        for other in [&b"A.f:()"[..], b"A.f:()VV", b"B.f:()V"] {
            let index = names.add(64, &[other]);
            assert_eq!(names.get(index as usize), other);
        }
        assert_eq!(names.get(first as usize), b"A.f:()V");
    }
}
