//! The `touched` probe: every method that has run or been compiled, once each.
//!
//! The interpreter asks for a method's counters at its first call, and a compiler makes a
//! `ciMethod` of every method that it looks at. Both happen a bounded number of times for a method,
//! so a program in its steady state never enters a hook.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, DefaultHasher, Hasher};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::events::{Clock, Coverage, positive};
use super::{Context, Error, Hooks, Kind, Phase, Probe, lock};
use crate::hotspot::{Jvmti, Method, Methods, StandIn, Vm, read};
use crate::patch::{Action, Call, Handler};
use crate::recording::{self, Entry, Evidence, MethodName, Switch};

pub(super) const KIND: Kind = Kind { name: "touched", early: true, create };

/// The most methods that are told apart.
const MAX_SEEN: usize = 900_000;
/// The names in one record stop at this many bytes.
const RECORD_BYTES: usize = 1 << 20;

/// Whether an interpreter that would not count calls was generated so that it does. That lasts as
/// long as the process, through any number of detaches.
static MADE_TO_COUNT: AtomicBool = AtomicBool::new(false);

struct Touched {
    hooks: Hooks,
    shared: Arc<Shared>,
    clock: Clock,
    /// Whether no method has run yet.
    at_start: bool,
    coverage: Coverage,
    switches: Vec<Switch>,
    written_methods: u64,
    written_dropped: u64,
    written_partial: bool,
}

struct Shared {
    vm: &'static Vm,
    methods: Methods,
    stand_in: Arc<StandIn>,
    scanning: AtomicBool,
    /// No holder of this lock waits for the JVM.
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// Of names, since addresses are used again after unloading. Among a million names, two have
    /// the same hash about once in 40 million runs.
    hashes: HashSet<u64, BuildHasherDefault<IdentityHasher>>,
    fresh: Vec<(Vec<u8>, Evidence)>,
    /// How many more bytes of names may be recorded.
    room: usize,
    dropped: u64,
}

#[derive(Clone, Copy)]
enum Step {
    Counters,
    Compiler,
    Scan,
    Generate,
}

struct Hook {
    step: Step,
    argument: usize,
    shared: Arc<Shared>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    let at_start = context.phase == Phase::Load;
    if !at_start {
        check_counting(context.vm)?;
    }
    let shared = Arc::new(Shared {
        vm: context.vm,
        methods: Methods::new(&context.vm.structs)?,
        stand_in: context.jvmti_stand_in()?.into(),
        scanning: false.into(),
        seen: Seen { room: positive(context, "touched-name-bytes")?, ..Seen::default() }.into(),
    });
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        let hook = |step| Arc::new(Hook { step, argument: row.argument, shared: shared.clone() });
        Ok(match &*row.action {
            "counters" => Action::Enter(hook(Step::Counters)),
            "compiler" => Action::Enter(hook(Step::Compiler)),
            "scan" => Action::Enter(hook(Step::Scan)),
            "generate" => Action::Around(hook(Step::Generate)),
            _ => return Err(Error::unknown_action(row)),
        })
    })?;
    Ok(Box::new(Touched {
        hooks,
        shared,
        clock: Clock::new(context)?,
        at_start,
        coverage: Coverage::default(),
        switches: Vec::new(),
        written_methods: 0,
        written_dropped: 0,
        written_partial: false,
    }))
}

fn check_counting(vm: &Vm) -> Result<(), Error> {
    let counts = vm.flag("UseCompiler")? || vm.flag("LogTouchedMethods")?;
    if counts || MADE_TO_COUNT.load(Ordering::SeqCst) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "this JVM runs without a compiler (-Xint), so its interpreter does not count calls; \
         start it with {}",
        crate::spelling::either("probes", "touched")
    )))
}

impl Probe for Touched {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    fn enable(&mut self) -> Result<(), Error> {
        self.coverage.start(&self.hooks)?;
        if mem::take(&mut self.at_start) {
            self.switches.push(Switch::AtStart);
        } else {
            self.shared.scan().inspect_err(|_| _ = self.coverage.stop(&self.hooks))?;
            self.switches.push(Switch::On(self.clock.micros() / 1000));
        }
        Ok(())
    }

    fn disable(&mut self) {
        if self.coverage.stop(&self.hooks) {
            self.switches.push(Switch::Off(self.clock.micros() / 1000));
        }
    }

    fn vm_ready(&mut self, context: &Context) -> Result<(), Error> {
        check_counting(context.vm)
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        let mut seen = lock(&self.shared.seen);
        let (fresh, dropped) = (mem::take(&mut seen.fresh), seen.dropped);
        drop(seen);
        let partial = self.coverage.was_partial(&self.hooks);
        // These records are never thinned, so a growing loss is told of only as it doubles.
        let news = dropped > 2 * self.written_dropped || (partial && !self.written_partial);
        if fresh.is_empty() && self.switches.is_empty() && !news {
            return;
        }
        (self.written_dropped, self.written_partial) = (dropped, self.written_partial || partial);

        let mut record = |methods: Vec<_>| {
            let (earlier, switches) = (self.written_methods, mem::take(&mut self.switches));
            self.written_methods += methods.len() as u64;
            let record = recording::Touched { earlier, methods, switches, dropped, partial };
            entries.push(Entry::Touched(record));
        };
        let (mut methods, mut bytes) = (Vec::new(), 0);
        for (name, evidence) in fresh {
            if bytes > RECORD_BYTES {
                record(mem::take(&mut methods));
                bytes = 0;
            }
            bytes += name.len();
            methods.push((MethodName::from_java(&name), evidence));
        }
        record(methods);
    }

    fn polls(&self) -> bool {
        true
    }
}

impl Handler for Hook {
    fn enter(&self, call: &mut Call) {
        let (shared, argument) = (&*self.shared, call.arg(self.argument));
        let methods = &shared.methods;
        // SAFETY: the row's argument is what its action calls for: a method that is being called,
        // a handle, or a class that the VM is listing, in a state that holds off any safepoint.
        unsafe {
            match self.step {
                Step::Counters => shared.touch(methods.at(argument), Evidence::Counters),
                Step::Compiler => shared.touch(methods.in_handle(argument), Evidence::Compiler),
                Step::Scan if shared.scanning.load(Ordering::SeqCst) => {
                    let used = methods.of_class(argument).filter(|method| method.was_used());
                    shared.touch(used, Evidence::Scan);
                }
                Step::Scan => {}
                Step::Generate => {
                    // With these, empty methods and getters would bypass the entry that counts.
                    shared.swap_flag("UseFastEmptyMethods", false);
                    shared.swap_flag("UseFastAccessorMethods", false);
                    call.scratch[0] = shared.swap_flag("UseCompiler", true).into();
                }
            }
        }
    }

    fn exit(&self, call: &mut Call) {
        // SAFETY: only the interpreter's generator has an exit hook.
        unsafe { self.shared.swap_flag("UseCompiler", call.scratch[0] != 0) };
        MADE_TO_COUNT.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    fn touch<'a>(&self, methods: impl IntoIterator<Item = Method<'a>>, evidence: Evidence) {
        for name in methods.into_iter().map(Method::name) {
            let mut hasher = DefaultHasher::new();
            name.iter().for_each(|piece| hasher.write(piece));
            let (hash, length) = (hasher.finish(), name.iter().map(|piece| piece.len()).sum());
            let mut seen = lock(&self.seen);
            if seen.hashes.len() >= MAX_SEEN {
                // Which of the later ones are the same is not known, so they count as one.
                if !seen.hashes.contains(&hash) {
                    seen.dropped = seen.dropped.max(1);
                }
            } else if !seen.hashes.insert(hash) {
                continue;
            } else if let Some(room) = seen.room.checked_sub(length) {
                seen.room = room;
                seen.fresh.push((name.concat(), evidence));
            } else {
                seen.dropped += 1;
            }
        }
    }

    /// Finds the methods that were used while the hooks were off. The VM lists its classes under
    /// the locks that this takes, and the `scan` hook sees each one.
    fn scan(&self) -> Result<(), Error> {
        self.scanning.store(true, Ordering::SeqCst);
        let listed = Jvmti::get().map(|it| it.list_loaded_classes(self.stand_in.clone()));
        self.scanning.store(false, Ordering::SeqCst);
        listed.unwrap_or_else(|| Err("JVMTI is not available".into())).map_err(Error::Refused)
    }

    /// Sets a boolean flag, if it exists, and gives its old value.
    ///
    /// # Safety
    /// The VM must be generating its interpreter, when no other thread reads these flags.
    unsafe fn swap_flag(&self, name: &str, value: bool) -> bool {
        // SAFETY: a boolean flag is a writable byte of the library.
        self.vm.flag_address(name).is_some_and(|address| unsafe {
            let old = read::<u8>(address) != 0;
            (address as *mut bool).write_volatile(value);
            old
        })
    }
}

/// For keys that are hashes already.
#[derive(Default)]
struct IdentityHasher(u64);

impl Hasher for IdentityHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&word| u64::from_ne_bytes(word));
    }
}
