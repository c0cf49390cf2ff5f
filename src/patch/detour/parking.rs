//! Makes sure that no other thread stands within a prologue while it is rewritten.
//!
//! The coordinator opens a round, and gives each thread a mailbox with a request in it. A thread's
//! signal handler moves it out of any prologue, and swaps the request for its stack pointer. A
//! request names round and thread, so a late handler cannot answer another's. A thread that sleeps in
//! the kernel outside the prologues is safe without a signal. Any thread is unsafe if its stack holds
//! a signal frame that would return into one.
//!
//! A handler makes calls such as `poll` fail with `EINTR`, and [`drain`] keeps clear of that. It
//! closes the prologues first, so a thread that is once seen outside them stays outside, and need not
//! be held. Sleepers get no signal. Any other thread gets it from a timer on its own CPU clock, which
//! the kernel delivers only on the way back to user code. [`park`] is for prologues that cannot be
//! closed: it signals every thread at once and holds it, until a pass finds all safe and none new.
//!
//! During a round the coordinator allocates nothing and takes no lock: a waiting thread may hold it.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use super::list;
use super::threads::{self, Activity, CpuTimer, SignalsBlocked, Threads};
use crate::arch;
use crate::patch::error::Error;
use crate::patch::memory::read_memory;

const MAX_THREADS: usize = 1 << 16;
/// How long a round goes on while no thread comes closer to being safe.
const PATIENCE: Duration = Duration::from_millis(100);
/// The same, while a signal is on its way: on a busy machine its thread only lacks a core.
const PATIENCE_FOR_SIGNALLED: Duration = Duration::from_millis(500);
/// After this long, a signalled thread that has not come is looked at again.
const STRAGGLING: Duration = Duration::from_millis(1);
const TIME_LIMIT: Duration = Duration::from_secs(4);
/// On an overloaded machine, one attempt can take all that time.
const MIN_ATTEMPTS: u32 = 3;
/// How often `drain` lists the threads, since a listing can miss one while another exits.
const LISTINGS: u32 = 3;
/// How far up a stack signal frames are looked for.
const STACK_WORDS: usize = 4096;
/// Set in a request, and in no stack pointer.
const WAITING: u64 = 1 << 63;

/// Odd during a round.
static ROUND: AtomicU32 = AtomicU32::new(0);
/// Whether the round holds every thread. It is set before the round opens.
static HOLDS_ALL: AtomicBool = AtomicBool::new(false);
static MAILBOXES: [AtomicU64; MAX_THREADS] = [const { AtomicU64::new(0) }; MAX_THREADS];

fn request(round: u32, thread: i32) -> u64 {
    WAITING | u64::from(round) << 31 | thread as u64
}

extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO this is the interrupted context, and `errno` is this thread's.
    let (context, errno) = unsafe { (&mut *context.cast(), *libc::__errno_location()) };
    // The round comes first: all its detours are then known to `moved`.
    let round = ROUND.load(SeqCst);
    let (pc, stack) = arch::redirect(context, list::moved);
    let request = request(round, threads::current());
    let mut mailboxes = MAILBOXES.iter().take_while(|it| it.load(SeqCst) != 0);
    let mailbox = mailboxes.find(|it| it.load(SeqCst) == request);
    // A thread that spins at a closed prologue may as well give up its core.
    if mailbox.is_some_and(|it| it.compare_exchange(request, stack as u64, SeqCst, SeqCst).is_ok())
        && (HOLDS_ALL.load(SeqCst) || list::starts_at(pc))
    {
        while ROUND.load(SeqCst) == round {
            futex(libc::FUTEX_WAIT, round);
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn futex(operation: c_int, value: u32) {
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word is a static, and there is no time-out to read.
    unsafe { libc::syscall(libc::SYS_futex, ROUND.as_ptr(), operation, value, 0usize) };
}

/// A real-time signal that has our handler. The handler stays, since a signal may arrive late.
fn claim_signal() -> Result<c_int, Error> {
    static CLAIMED: AtomicI32 = AtomicI32::new(0);
    let ours = on_signal as *const () as usize;
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    let mut has = |signal, handler| {
        // SAFETY: this only reads the disposition.
        unsafe { libc::sigaction(signal, ptr::null(), &mut action) == 0 }
            .then_some(action.sa_sigaction)
            == Some(handler)
    };
    if has(CLAIMED.load(SeqCst), ours) {
        return Ok(CLAIMED.load(SeqCst));
    }
    // Programs take theirs from either end of the range, some of them late.
    let mut signals = (libc::SIGRTMIN()..libc::SIGRTMAX() - 8).rev();
    let signal = signals.find(|&it| has(it, libc::SIG_DFL)).ok_or(Error::NoFreeSignal)?;
    action.sa_sigaction = ours;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    // SAFETY: the handler uses only atomics and system calls, and the signal had none.
    let failed = unsafe {
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, ptr::null_mut()) != 0
    };
    if failed {
        return Err(Error::last("set a signal handler"));
    }
    CLAIMED.store(signal, SeqCst);
    Ok(signal)
}

/// Runs `work` once no other thread runs, or will resume, at a `pc` that `is_cut`. `close(true)` must
/// keep threads from getting to such a place, and `close(false)` undo that, even if half done.
///
/// Callers take turns. No closure may allocate or take a lock.
pub(super) fn drain<T>(
    is_cut: impl Fn(usize) -> bool,
    close: impl Fn(bool) -> Result<(), Error>,
    work: impl FnOnce() -> T,
) -> Result<T, Error> {
    Coordinator::new(false, &is_cut)?.run(close, work)
}

/// As [`drain`], with every thread held still in place of closing anything. It wakes sleepers.
pub(super) fn park<T>(
    is_cut: impl Fn(usize) -> bool,
    work: impl FnOnce() -> T,
) -> Result<T, Error> {
    Coordinator::new(true, &is_cut)?.run(|_| Ok(()), work)
}

/// Releases the threads when dropped.
struct Round {
    number: u32,
    /// A handler on this thread might run into a closed prologue, which only this thread can open.
    _blocked: SignalsBlocked,
}

impl Round {
    fn open(holds_all: bool) -> Round {
        HOLDS_ALL.store(holds_all, SeqCst);
        Round {
            _blocked: SignalsBlocked::new(),
            number: ROUND.fetch_add(1, SeqCst).wrapping_add(1),
        }
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        ROUND.fetch_add(1, SeqCst);
        futex(libc::FUTEX_WAKE, i32::MAX as u32);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Listed,
    /// It would take the signal.
    Willing,
    Signalled,
    /// For the rest of the round.
    Safe,
}

struct Other {
    id: i32,
    progress: Progress,
    timer: Option<CpuTimer>,
}

struct Coordinator<'a> {
    holds_all: bool,
    signal: c_int,
    threads: Threads,
    /// Each thread of this round, in the order of the mailboxes.
    others: Vec<Other>,
    stack: Vec<usize>,
    is_cut: &'a dyn Fn(usize) -> bool,
}

impl<'a> Coordinator<'a> {
    fn new(holds_all: bool, is_cut: &'a dyn Fn(usize) -> bool) -> Result<Self, Error> {
        Ok(Self {
            holds_all,
            signal: claim_signal()?,
            threads: Threads::open()?,
            others: Vec::with_capacity(MAX_THREADS),
            stack: vec![0; STACK_WORDS],
            is_cut,
        })
    }

    fn run<T>(
        &mut self,
        close: impl Fn(bool) -> Result<(), Error>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Error> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        let mut attempts = 0;
        loop {
            let round = Round::open(self.holds_all);
            attempts += 1;
            let Err(error) = close(true).and_then(|()| self.gather(&round)) else {
                return Ok(work());
            };
            close(false)?;
            drop(round);
            self.others.clear();
            let has_time = attempts < MIN_ATTEMPTS || start.elapsed() + pause < TIME_LIMIT;
            if !has_time || !matches!(error, Error::ThreadNotParked(_)) {
                return Err(error);
            }
            thread::sleep(pause);
            pause = (pause * 3).min(5 * PATIENCE);
        }
    }

    fn gather(&mut self, round: &Round) -> Result<(), Error> {
        let (mut last_progress, mut steps, mut was_settled) = (Instant::now(), 0, false);
        if !self.holds_all {
            // A thread that starts later finds the prologues closed.
            (0..LISTINGS).try_for_each(|_| self.list_new_threads(round))?;
        }
        loop {
            // Taken before the pass, which is long if this thread is the one that lacks a core.
            let waited = last_progress.elapsed();
            let listed = self.others.len();
            if self.holds_all {
                self.list_new_threads(round)?;
            }
            let mut awaited = self.others.get(listed).map(|other| other.id);
            let mut patience = PATIENCE;
            for index in 0..self.others.len() {
                if !self.is_safe(index, waited > STRAGGLING)? {
                    awaited = Some(self.others[index].id);
                    if self.others[index].progress != Progress::Listed {
                        patience = PATIENCE_FOR_SIGNALLED;
                    }
                }
            }
            self.signal_the_willing();
            let steps_now: usize = self.others.iter().map(|other| other.progress as usize).sum();
            let progressed = steps_now > mem::replace(&mut steps, steps_now);
            if progressed {
                last_progress = Instant::now();
            }
            // A thread may start another between being listed and being parked: list once more.
            match awaited {
                None if was_settled => return Ok(()),
                None => {}
                Some(id) if !progressed && waited > patience => {
                    return Err(Error::ThreadNotParked(id));
                }
                Some(_) => thread::sleep(Duration::from_micros(50)),
            }
            was_settled = awaited.is_none();
        }
    }

    fn list_new_threads(&mut self, round: &Round) -> Result<(), Error> {
        let others = &mut self.others;
        self.threads.for_each_other(|id| {
            if others.iter().all(|other| other.id != id) {
                let mailbox = MAILBOXES.get(others.len()).ok_or(Error::ThreadNotParked(id))?;
                mailbox.store(request(round.number, id), SeqCst);
                others.push(Other { id, progress: Progress::Listed, timer: None });
            }
            Ok(())
        })
    }

    /// In one burst, after the slow reading of `/proc`, so that the first to park waits least.
    fn signal_the_willing(&mut self) {
        for other in self.others.iter_mut().filter(|it| it.progress == Progress::Willing) {
            let sent = if self.holds_all {
                threads::signal(other.id, self.signal)
            } else {
                other.timer = CpuTimer::start(other.id, self.signal);
                other.timer.is_some()
            };
            other.progress = if sent { Progress::Signalled } else { Progress::Listed };
        }
    }

    /// An error means that waiting will not help.
    fn is_safe(&mut self, index: usize, is_late: bool) -> Result<bool, Error> {
        let Other { id, progress, .. } = self.others[index];
        if progress == Progress::Safe {
            return Ok(true);
        }
        let stack = MAILBOXES[index].load(SeqCst);
        if stack & WAITING == 0 {
            self.others[index].progress = Progress::Safe;
            let is_trapped = self.would_return_into_prologue(stack as usize);
            return if is_trapped { Err(Error::ThreadNotParked(id)) } else { Ok(true) };
        }
        if progress == Progress::Signalled && !is_late {
            return Ok(false);
        }
        let Some(status) = self.threads.inspect(id, self.signal)? else { return Ok(true) };
        let needs_signal = self.holds_all || matches!(status.activity, Activity::Running);
        if needs_signal && status.takes_signal && progress == Progress::Listed {
            self.others[index].progress = Progress::Willing;
            return Ok(false);
        }
        // A signalled thread that is stopped, or waits for a disk, passes as a sleeper too.
        let is_safe = match status.activity {
            Activity::Asleep { stack, pc } => {
                !(self.is_cut)(pc) && !self.would_return_into_prologue(stack)
            }
            // No prologue holds a system call.
            Activity::InHiddenCall => !self.holds_all,
            Activity::Running => false,
        };
        if is_safe && !self.holds_all {
            self.others[index] = Other { id, progress: Progress::Safe, timer: None };
        }
        Ok(is_safe)
    }

    fn would_return_into_prologue(&mut self, stack: usize) -> bool {
        let words = read_memory(stack & !7, &mut self.stack);
        // A stack that cannot be read may hide anything. Workers of io_uring have none.
        (words.is_empty() && stack != 0) || arch::interrupted_pcs(words).any(self.is_cut)
    }
}
