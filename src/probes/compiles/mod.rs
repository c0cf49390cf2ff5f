//! The `compiles` probe: how long each compile task waits, queues and compiles.
//!
//! A thread asks for a compilation (`request`) and queues a task (`queue`). The task is then either
//! dropped (`drop`) or compiled (`compile`); in between, the compiler's thread may come upon the
//! code (`install`) or a reason to give up (`finish`).

mod task;

use std::cell::Cell;
use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::events::{Coverage, Events};
use super::{Context, Error, Hooks, Kind, Probe, lock};
use crate::hotspot::CodeCache;
use crate::patch::{Action, Call, Handler};
use crate::recording::{CodeSize, Compile, Entry, Outcome};
use task::{CopiedTask, Tasks};

pub(super) const KIND: Kind = Kind { name: "compiles", early: true, create };

/// The most queued tasks that are followed, and the longest name of one. Any other is recorded
/// without its times in the queue.
const MAX_QUEUED: usize = 32_768;
const MAX_QUEUED_NAME: usize = 2048;
const OFF: u64 = u64::MAX;

thread_local! {
    /// When this thread last asked for a compilation.
    static REQUESTED: Cell<Option<u64>> = const { Cell::new(None) };
    /// The code that this thread has made for its task.
    static INSTALLED: Cell<Option<CodeSize>> = const { Cell::new(None) };
}

type SizeOf = extern "C" fn(nmethod: usize) -> u32;
type CodeOf = extern "C" fn(task: usize) -> usize;

struct Compiles {
    hooks: Hooks,
    coverage: Coverage,
    shared: Arc<Shared>,
}

struct Shared {
    tasks: Tasks,
    code_cache: CodeCache,
    total_size: SizeOf,
    /// Where a task keeps its code. Otherwise there is an `install` hook.
    code_of: Option<CodeOf>,
    /// Since when all the hooks have been on, or [`OFF`].
    since_us: AtomicU64,
    /// By the task's address. `end_us` is when it was queued.
    queued: Mutex<HashMap<usize, CopiedTask>>,
    /// Why the task of each compiler thread has failed.
    failures: Mutex<HashMap<u32, String>>,
    events: Events<Compile>,
}

#[derive(Clone, Copy)]
enum Step {
    Request,
    Queue,
    QueueResult,
    Drop,
    Compile,
    Install,
    Finish,
}

struct Hook {
    step: Step,
    argument: usize,
    shared: Arc<Shared>,
}

fn create(context: &Context) -> Result<Box<dyn Probe>, Error> {
    let total_size = context.symbol("compiles-total-size")?;
    let code_of =
        context.optional_symbol_name("compiles-code")?.map(|_| context.symbol("compiles-code"));
    // SAFETY: the rows name getters of these types, which only read their object.
    let (total_size, code_of) = unsafe {
        let code_of = code_of.transpose()?.map(|address| mem::transmute::<usize, CodeOf>(address));
        (mem::transmute::<usize, SizeOf>(total_size), code_of)
    };
    let shared = Arc::new(Shared {
        tasks: Tasks::new(context)?,
        code_cache: CodeCache::new(&context.vm.structs)?,
        total_size,
        code_of,
        since_us: OFF.into(),
        queued: Mutex::default(),
        failures: Mutex::default(),
        events: Events::new(context, "compiles-capacity")?,
    });
    let hooks = Hooks::new(context, &[KIND.name], |row| {
        let hook = |step| Arc::new(Hook { step, argument: row.argument, shared: shared.clone() });
        Ok(match &*row.action {
            "request" => Action::Enter(hook(Step::Request)),
            "queue" => Action::Around(hook(Step::Queue)),
            "queue-result" => Action::Around(hook(Step::QueueResult)),
            "drop" => Action::Enter(hook(Step::Drop)),
            "compile" => Action::Around(hook(Step::Compile)),
            "install" => Action::Enter(hook(Step::Install)),
            "finish" => Action::Enter(hook(Step::Finish)),
            _ => return Err(Error::unknown_action(row)),
        })
    })?;
    Ok(Box::new(Compiles { hooks, coverage: Coverage::default(), shared }))
}

impl Probe for Compiles {
    fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    fn enable(&mut self) -> Result<(), Error> {
        self.coverage.start(&self.hooks)?;
        self.shared.since_us.fetch_min(self.shared.events.clock.micros(), Ordering::SeqCst);
        self.shared.events.announce();
        Ok(())
    }

    fn disable(&mut self) {
        // First, or tasks that are compiled unseen would later look dropped.
        self.shared.since_us.store(OFF, Ordering::SeqCst);
        *lock(&self.shared.queued) = HashMap::new();
        self.coverage.stop(&self.hooks);
    }

    fn drain(&mut self, entries: &mut Vec<Entry>) {
        let partial = self.coverage.was_partial(&self.hooks);
        entries.extend(self.shared.events.take(partial).map(Entry::Compiles));
    }

    fn polls(&self) -> bool {
        true
    }
}

impl Handler for Hook {
    fn enter(&self, call: &mut Call) {
        let (shared, argument) = (&*self.shared, call.arg(self.argument));
        match self.step {
            Step::Request => REQUESTED.set(Some(shared.events.clock.micros())),
            Step::Queue | Step::QueueResult => {}
            // SAFETY: the row's argument is a task that has not been freed yet.
            Step::Drop => unsafe { shared.drop_task(argument) },
            Step::Compile => {
                INSTALLED.set(None);
                call.scratch = [shared.events.clock.micros() as usize, thread_id() as usize];
                lock(&shared.failures).remove(&(call.scratch[1] as u32));
            }
            // SAFETY: the row's argument is an nmethod that this thread is installing.
            Step::Install => INSTALLED.set(Some(unsafe { shared.size(argument) })),
            Step::Finish => {
                // SAFETY: the row's argument is a `ciEnv` that is about to be destroyed.
                if let Some(reason) = unsafe { shared.tasks.failure(argument) } {
                    lock(&shared.failures).insert(thread_id(), reason);
                }
            }
        }
    }

    fn exit(&self, call: &mut Call) {
        let (shared, task) = (&*self.shared, call.arg(self.argument));
        let [start_us, thread] = call.scratch;
        // SAFETY: a new task's method is in its requester's handle, and the queue is still locked.
        // A compiled task belongs to this thread and holds its method until after this call.
        unsafe {
            match self.step {
                Step::Queue => shared.queue(task),
                Step::QueueResult => shared.queue(call.result()),
                Step::Compile => shared.end(task, start_us as u64, thread as u32),
                _ => {}
            }
        }
    }
}

impl Shared {
    /// # Safety
    /// As for [`Tasks::copy`].
    unsafe fn queue(&self, task: usize) {
        let now = self.events.clock.micros();
        // SAFETY: the caller's contract.
        let Some(mut copied) = (unsafe { self.tasks.copy(task) }) else { return };
        let mut queued = lock(&self.queued);
        let since = self.since_us.load(Ordering::SeqCst);
        copied.event.end_us = now;
        let requested = REQUESTED.take().filter(|&time| time >= since);
        copied.event.wait_us = requested.map(|time| now.saturating_sub(time));
        let earlier = queued.remove(&task);
        if since != OFF && queued.len() < MAX_QUEUED && copied.name.len() <= MAX_QUEUED_NAME {
            queued.insert(task, copied);
        }
        drop(queued);
        // The VM has recycled a task that left the queue by a way without a hook, at an unknown time.
        if let Some(mut earlier) = earlier {
            earlier.event.end_us = now;
            self.record(earlier);
        }
    }

    /// # Safety
    /// `task` must be an initialised `CompileTask`. Its method may be gone.
    unsafe fn drop_task(&self, task: usize) {
        // SAFETY: the caller's contract.
        if let Some(mut dropped) = unsafe { self.unqueue(task) } {
            let now = self.events.clock.micros();
            dropped.event.queue_us = Some(now.saturating_sub(dropped.event.end_us));
            dropped.event.end_us = now;
            self.record(dropped);
        }
    }

    /// # Safety
    /// As for [`Tasks::copy`], and the task's compilation must just have ended on this thread.
    unsafe fn end(&self, task: usize, start_us: u64, thread: u32) {
        let now = self.events.clock.micros();
        // SAFETY: the caller's contract. A task that keeps its code also locks it in the cache.
        let (queued, (succeeded, inlined_bytes), size) = unsafe {
            let code = self.code_of.map(|code_of| code_of(task)).filter(|&code| code != 0);
            let size = code.map(|code| self.size(code)).or(INSTALLED.take());
            (self.unqueue(task), self.tasks.result(task), size)
        };
        let queue_us = queued.as_ref().map(|queued| start_us.saturating_sub(queued.event.end_us));
        // SAFETY: the caller's contract.
        let Some(mut copied) = queued.or_else(|| unsafe { self.tasks.copy(task) }) else {
            return self.events.lose();
        };
        let outcome = match succeeded {
            true => Outcome::Compiled(size),
            false => Outcome::Failed(lock(&self.failures).remove(&thread)),
        };
        let compile_us = now.saturating_sub(start_us);
        copied.event = Compile {
            end_us: now,
            queue_us,
            compile_us,
            inlined_bytes,
            thread,
            outcome,
            ..copied.event
        };
        self.record(copied);
    }

    /// # Safety
    /// `task` must be an initialised `CompileTask`.
    unsafe fn unqueue(&self, task: usize) -> Option<CopiedTask> {
        let mut copied = lock(&self.queued).remove(&task)?;
        // SAFETY: the caller's contract.
        let (id, tier) = unsafe { self.tasks.id_and_tier(task) };
        copied.event.tier = tier;
        (copied.event.id == id).then_some(copied)
    }

    /// # Safety
    /// `nmethod` must be one that is not freed during this call.
    unsafe fn size(&self, nmethod: usize) -> CodeSize {
        // SAFETY: the caller's contract.
        let instructions = unsafe { self.code_cache.nmethod(nmethod) }.instructions_size();
        CodeSize { total: (self.total_size)(nmethod), instructions }
    }

    fn record(&self, CopiedTask { event, method, name }: CopiedTask) {
        self.events.push(|names| Compile { method: names.add(method, &[&name]), ..event });
    }
}

fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
