//! Keeps a cycle that the agent has asked for from resizing the heap.
//!
//! G1 fits the heap to its live objects at Remark, and to its own share of the time in each young GC. A
//! JVM that would not have collected must not shrink or grow because it was looked at. So within those
//! pauses, and only there, the flags that decide have values that call for no change. No other collection
//! can see them, and nothing is left to restore once the pause is over.
//!
//! These hooks are apart from the probe's. They go in for a request, and stay until its cycle has passed
//! Remark, even if the probe is switched off or detached before that.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::hotspot::Setting;
use crate::patch::{Action, Next};
use crate::probes::actions::around;
use crate::probes::collections::{Causes, Event};
use crate::probes::heap::collectors::adapter::weakly;
use crate::probes::{Context, Error, Hooks, lock};

/// The marking thread announces a cycle as soon as it runs. After this long, there is none.
const START_PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

/// [`State::is_asking`], for a hook that the VM thread may still be in once it has been removed.
static IS_ASKING: AtomicBool = AtomicBool::new(false);

pub struct Sizing {
    hooks: Hooks,
    pauses: Arc<Pauses>,
    /// Whether a thread is waiting to take the hooks out. It is locked while they are switched.
    is_watched: Mutex<bool>,
}

/// What the hooks share.
struct Pauses {
    cycle_cause: String,
    young_cause: String,
    young_flags: Vec<(Setting, u32)>,
    remark_flags: Vec<(Setting, u32)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_asking: bool,
    /// The cycle that was asked for, while it may still come to Remark.
    cycle: Option<Stage>,
    /// The flags that the pause in progress has borrowed, with their own values.
    borrowed: Vec<(Setting, u32)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting(Instant),
    Marking,
}

impl State {
    fn borrow(&mut self, flags: &[(Setting, u32)]) {
        self.borrowed.extend(flags.iter().map(|&(flag, value)| (flag, flag.replace(value))));
    }

    fn restore(&mut self) {
        while let Some((flag, own)) = self.borrowed.pop() {
            flag.replace(own);
        }
    }

    fn needs_hooks(&mut self) -> bool {
        self.cycle.take_if(|it| matches!(it, Stage::Starting(at) if at.elapsed() > START_PATIENCE));
        self.is_asking || self.cycle.is_some() || !self.borrowed.is_empty()
    }
}

impl Pauses {
    fn follow(&self, event: Event) {
        let mut state = lock(&self.state);
        match event {
            // The JVM's own periodic cycles have the same cause, and are meant to shrink the heap.
            Event::YoungStart(cause) if state.is_asking && cause == self.cycle_cause => {
                state.borrow(&self.young_flags);
                if !self.remark_flags.is_empty() {
                    state.cycle = Some(Stage::Starting(Instant::now()));
                }
            }
            Event::YoungStart(cause) if state.is_asking && cause == self.young_cause => {
                state.borrow(&self.young_flags);
            }
            Event::YoungEnd => state.restore(),
            Event::CycleStart(_) => state.cycle = state.cycle.and(Some(Stage::Marking)),
            Event::CycleEnd => state.cycle = state.cycle.filter(|&it| it != Stage::Marking),
            _ => {}
        }
    }

    fn start_remark(&self) {
        let mut state = lock(&self.state);
        if state.cycle == Some(Stage::Marking) {
            state.borrow(&self.remark_flags);
        }
    }
}

/// For JDK 8, which reads its flag only once, but asks its policy how many bytes to add. If the JVM's own
/// pause is caught by this, the next one adds them.
unsafe extern "C" fn no_growth_if_asking(
    this: usize,
    a1: usize,
    a2: usize,
    _: usize,
    next: Next,
) -> usize {
    // SAFETY: the call is passed on as it came.
    let bytes = unsafe { next(this, a1, a2) };
    if IS_ASKING.load(SeqCst) { 0 } else { bytes }
}

/// The flags and values in the row `name`, which reads like `A=0 B=100`.
fn flags(context: &Context, name: &str) -> Result<Vec<(Setting, u32)>, Error> {
    let text = context.optional_value(name)?.map_or(Ok(""), |_| context.text(name))?;
    let flag = |word: &str| match word.split_once('=').map(|(flag, it)| (flag, it.parse())) {
        Some((flag, Ok(value))) => Ok((context.vm.setting(flag)?, value)),
        _ => Err(Error::Refused(format!("{word:?} in {name} is not a flag with a number"))),
    };
    text.split_whitespace().map(flag).collect()
}

impl Sizing {
    pub fn new(context: &Context) -> Result<Arc<Self>, Error> {
        let young_flags = flags(context, "g1-sizing-young-flags")?;
        let remark_flags = flags(context, "g1-sizing-remark-flags")?;
        let borrowed = Vec::with_capacity(young_flags.len().max(remark_flags.len()));
        let pauses = Arc::new(Pauses {
            cycle_cause: context.text("request-cause")?.into(),
            young_cause: context.text("g1-young-cause")?.into(),
            young_flags,
            remark_flags,
            state: Mutex::new(State { borrowed, ..State::default() }),
        });
        let causes = Causes::new(context)?;
        let hooks = Hooks::new(context, &["heap-sizing"], |row| match &*row.action {
            "keep-size" => Ok(around(
                weakly(&pauses, |it, _| it.start_remark()),
                weakly(&pauses, |it, _| lock(&it.state).restore()),
            )),
            "keep-size-if-asking" => {
                Ok(Action::Visit { function: no_growth_if_asking, context: 0 })
            }
            _ => {
                let pauses = pauses.clone();
                causes.action(context, row, move |event| pauses.follow(event))
            }
        })?;
        Ok(Arc::new(Self { hooks, pauses, is_watched: Mutex::new(false) }))
    }

    /// Runs `collect`, which asks for a pause and returns when that is over.
    pub fn during(&self, collect: &mut dyn FnMut()) -> Result<(), Error> {
        let switching = lock(&self.is_watched);
        self.hooks.apply()?;
        self.note_asking(true);
        drop(switching);
        collect();
        self.note_asking(false);
        Ok(())
    }

    fn note_asking(&self, is_asking: bool) {
        lock(&self.pauses.state).is_asking = is_asking;
        IS_ASKING.store(is_asking, SeqCst);
    }

    /// Notes that the cycle in progress has had its last Remark.
    pub fn end_marking(&self) {
        self.pauses.follow(Event::CycleEnd);
    }

    /// Takes the hooks out, at once or as soon as the cycle that was asked for has no more need of them.
    pub fn retire(self: &Arc<Self>) {
        let mut is_watched = lock(&self.is_watched);
        if !self.try_retire() && !*is_watched {
            let this = self.clone();
            let thread = std::thread::Builder::new().name("hookspot-release".into());
            // Without a thread, the hooks stay until the next request or the probe's end.
            *is_watched = thread.stack_size(128 << 10).spawn(move || this.watch()).is_ok();
        }
    }

    fn watch(&self) {
        loop {
            std::thread::sleep(POLL);
            let mut is_watched = lock(&self.is_watched);
            if self.try_retire() {
                return *is_watched = false;
            }
        }
    }

    fn try_retire(&self) -> bool {
        let is_over = !lock(&self.pauses.state).needs_hooks();
        if is_over {
            self.hooks.disarm();
        }
        is_over
    }
}
