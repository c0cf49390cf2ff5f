//! Holds all other threads still while code is rewritten.
//!
//! The coordinator opens a round, gives each thread a seat, and signals it. The handler moves its
//! thread out of any prologue, swaps the seat's ticket for its stack pointer, and sleeps until the
//! round ends. A ticket names round and thread, so a late handler cannot take another's seat.
//! Threads are listed again until a pass finds every one safe and none new. From the first signal
//! to the release the coordinator allocates nothing and takes no lock: a parked thread may hold it.
//!
//! A thread that blocks the signal is safe if it sleeps in the kernel, outside the prologues. Any
//! thread is unsafe if its stack holds a signal frame that would return into one.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use super::threads::{self, Activity, Threads};
use super::{Error, detour, x86_64};

const MAX_THREADS: usize = 1 << 16;
/// How long parked threads are held while no other thread joins them.
const PATIENCE: Duration = Duration::from_millis(100);
/// The same, while a signal is on its way: on a busy machine its thread only lacks a core.
const PATIENCE_FOR_SIGNALLED: Duration = Duration::from_millis(500);
/// After this long, a signalled thread that has not come is looked at again.
const STRAGGLING: Duration = Duration::from_millis(1);
const TIME_LIMIT: Duration = Duration::from_secs(4);
/// On an overloaded machine, one attempt can take all that time.
const MIN_ATTEMPTS: u32 = 3;
/// How far up a stack signal frames are looked for.
const STACK_WORDS: usize = 4096;
/// Set in a ticket, and in no stack pointer.
const WAITING: u64 = 1 << 63;

/// Odd while threads must stay parked.
static ROUND: AtomicU32 = AtomicU32::new(0);
static SEATS: [AtomicU64; MAX_THREADS] = [const { AtomicU64::new(0) }; MAX_THREADS];

fn ticket(round: u32, thread: i32) -> u64 {
    WAITING | u64::from(round) << 31 | thread as u64
}

extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO this is the interrupted context, and `errno` is this thread's.
    let (context, errno) = unsafe { (&mut *context.cast(), *libc::__errno_location()) };
    // The round comes first: all its detours are then known to `moved`.
    let round = ROUND.load(SeqCst);
    let stack = x86_64::redirect(context, detour::moved);
    let ticket = ticket(round, threads::current());
    let mut seats = SEATS.iter().take_while(|seat| seat.load(SeqCst) != 0);
    let seat = seats.find(|seat| seat.load(SeqCst) == ticket);
    if seat.is_some_and(|it| it.compare_exchange(ticket, stack as u64, SeqCst, SeqCst).is_ok()) {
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

/// Runs `work` while no other thread runs, or will resume, at a `pc` that `is_cut`.
///
/// Callers take turns. Neither closure may allocate or take a lock.
pub(super) fn with_threads_parked<T>(
    is_cut: impl Fn(usize) -> bool,
    work: impl FnOnce() -> T,
) -> Result<T, Error> {
    let mut coordinator = Coordinator {
        signal: claim_signal()?,
        threads: Threads::open()?,
        guests: Vec::with_capacity(MAX_THREADS),
        stack: vec![0; STACK_WORDS],
        is_cut: &is_cut,
    };
    let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
    let mut attempts = 0;
    loop {
        let round = Round::open();
        attempts += 1;
        match coordinator.gather(&round) {
            Ok(()) => return Ok(work()),
            Err(Error::ThreadNotParked(_))
                if attempts < MIN_ATTEMPTS || start.elapsed() + pause < TIME_LIMIT =>
            {
                drop(round)
            }
            Err(error) => return Err(error),
        }
        thread::sleep(pause);
        pause = (pause * 3).min(5 * PATIENCE);
    }
}

/// Releases the threads when dropped.
struct Round(u32);

impl Round {
    fn open() -> Round {
        Round(ROUND.fetch_add(1, SeqCst).wrapping_add(1))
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
    Parked,
}

struct Coordinator<'a> {
    signal: c_int,
    threads: Threads,
    /// Each thread of this round, in the order of the seats.
    guests: Vec<(i32, Progress)>,
    stack: Vec<usize>,
    is_cut: &'a dyn Fn(usize) -> bool,
}

impl Coordinator<'_> {
    fn gather(&mut self, round: &Round) -> Result<(), Error> {
        self.guests.clear();
        let (mut last_progress, mut steps, mut was_settled) = (Instant::now(), 0, false);
        loop {
            // Taken before the pass, which is long if this thread is the one that lacks a core.
            let waited = last_progress.elapsed();
            let seated = self.guests.len();
            self.seat_new_threads(round)?;
            let mut awaited = self.guests.get(seated).map(|guest| guest.0);
            let mut patience = PATIENCE;
            for seat in 0..self.guests.len() {
                if !self.is_safe(seat, waited > STRAGGLING)? {
                    awaited = Some(self.guests[seat].0);
                    if self.guests[seat].1 != Progress::Listed {
                        patience = PATIENCE_FOR_SIGNALLED;
                    }
                }
            }
            self.signal_the_willing();
            let steps_now: usize = self.guests.iter().map(|guest| guest.1 as usize).sum();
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

    fn seat_new_threads(&mut self, round: &Round) -> Result<(), Error> {
        let guests = &mut self.guests;
        self.threads.for_each_other(|id| {
            if guests.iter().all(|guest| guest.0 != id) {
                let seat = SEATS.get(guests.len()).ok_or(Error::ThreadNotParked(id))?;
                seat.store(ticket(round.0, id), SeqCst);
                guests.push((id, Progress::Listed));
            }
            Ok(())
        })
    }

    /// In one burst, after the slow reading of `/proc`, so that the first to park waits least.
    fn signal_the_willing(&mut self) {
        for (id, progress) in self.guests.iter_mut().filter(|it| it.1 == Progress::Willing) {
            let sent = threads::signal(*id, self.signal);
            *progress = if sent { Progress::Signalled } else { Progress::Listed };
        }
    }

    /// An error means that waiting will not help.
    fn is_safe(&mut self, seat: usize, is_late: bool) -> Result<bool, Error> {
        let (id, progress) = self.guests[seat];
        if progress == Progress::Parked {
            return Ok(true);
        }
        let stack = SEATS[seat].load(SeqCst);
        if stack & WAITING == 0 {
            self.guests[seat].1 = Progress::Parked;
            let is_trapped = self.would_return_into_prologue(stack as usize);
            return if is_trapped { Err(Error::ThreadNotParked(id)) } else { Ok(true) };
        }
        if progress == Progress::Signalled && !is_late {
            return Ok(false);
        }
        let Some(status) = self.threads.inspect(id, self.signal)? else { return Ok(true) };
        if status.takes_signal && progress == Progress::Listed {
            self.guests[seat].1 = Progress::Willing;
            return Ok(false);
        }
        // A signalled thread that is stopped, or waits for a disk, passes as a sleeper too.
        Ok(match status.activity {
            Activity::Asleep { stack, pc } => {
                !(self.is_cut)(pc) && !self.would_return_into_prologue(stack)
            }
            Activity::Unknown => false,
        })
    }

    fn would_return_into_prologue(&mut self, stack: usize) -> bool {
        let words = threads::read_memory(stack & !7, &mut self.stack);
        // A stack that cannot be read may hide anything. Workers of io_uring have none.
        (words.is_empty() && stack != 0) || x86_64::interrupted_pcs(words).any(self.is_cut)
    }
}
