//! Patching under running threads. Each test has a process to itself, since parking is global.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Barrier, RwLock};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use hookspot::patch::{Action, Error, PatchSet, Site};
use hookspot::symbols::Image;

use crate::native::wait_until;
use crate::subject::{Subject, armed, around, each_action, hook, in_own_process};

/// Calls `call` without rest on several threads while `work` runs. Returns the number of calls.
fn under_load(threads: usize, call: impl Fn() + Sync, work: impl FnOnce()) -> u64 {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    // Unlike a barrier, this lock wakes all its readers at once, before any of them is busy.
    let (stop, total, start) = (AtomicBool::new(false), AtomicU64::new(0), RwLock::new(()));
    thread::scope(|scope| {
        let closed = start.write();
        for _ in 0..threads {
            scope.spawn(|| {
                drop(start.read());
                let calls = (0..).take_while(|_| !stop.load(Relaxed)).map(|_: u64| call()).count();
                total.fetch_add(calls as u64, Relaxed);
            });
        }
        let _stop = Stop(&stop);
        drop(closed);
        work();
    });
    total.into_inner()
}

#[test]
fn counts_are_exact_with_more_threads_than_stripes() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let subject = Subject::load();
    let sites = [subject.adder_slot("Adder::add"), subject.entry("add")];
    let hooks: Vec<_> =
        sites.iter().flat_map(|site| each_action(|_| {}).map(|it| armed(*site, it))).collect();
    let (add, all_alive) = (subject.function("add"), Barrier::new(300));
    thread::scope(|scope| {
        for _ in 0..300 {
            scope.spawn(|| {
                all_alive.wait();
                (0..1000).for_each(|n| assert_eq!(add(n, 1), n + 1));
            });
        }
    });
    assert_eq!(hooks.iter().map(|hook| hook.hits()).collect::<Vec<_>>(), [300_000; 6]);
}

#[test]
fn a_steady_hook_misses_nothing_while_its_neighbours_switch() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let subject = Subject::load();
    let (add, negate) = (subject.function("add"), subject.function("negate"));
    let [site, same_page] = ["Adder::add", "Adder::negate"].map(|it| subject.adder_slot(it));
    let open = Arc::new(AtomicU64::new(0));
    let switch = |site: Site| {
        let (up, down) = (open.clone(), open.clone());
        let action =
            around(move |_| _ = up.fetch_add(1, SeqCst), move |_| _ = down.fetch_sub(1, SeqCst));
        for _ in 0..3000 {
            let passing = [armed(site, Action::Count), armed(site, action.clone())];
            passing[0].disarm().unwrap();
        }
    };
    drop(hook(site, Action::Count));
    let earlier = hook(site, Action::Count);
    let steady = armed(site, Action::Count);
    drop(earlier);
    let call = || assert_eq!(add(negate(2, 0), 5), 3);
    let calls = under_load(3, call, || {
        thread::scope(|scope| {
            for site in [site, site, same_page, same_page] {
                scope.spawn(move || switch(site));
            }
        });
    });
    assert_eq!((steady.hits(), open.load(SeqCst)), (calls, 0));
}

const CLOSABLE: [&str; 5] = ["slow_prologue", "framed", "misaligned", "many_pushes", "tail_jump"];
/// With the last two, every thread is parked.
const NOT_CLOSABLE: [&str; 5] =
    ["slow_prologue", "framed", "misaligned", "across_pages", "one_byte_first"];

fn install_and_remove(names: [&str; 5], threads: usize, rounds: usize) {
    let subject = Subject::load();
    let (sites, functions) =
        (names.map(|it| subject.entry(it)), names.map(|it| subject.function(it)));
    let before = sites.map(|site| subject.word(site));
    let call = || functions.iter().for_each(|function| assert_eq!(function(40, 2), 42));
    under_load(threads, call, || {
        under_load(
            1,
            || thread::spawn(move || functions[0](1, 2)).join().map(drop).unwrap(),
            || {
                for round in 0..rounds {
                    let action = each_action(|_| {})[round % 3].clone();
                    let set = PatchSet::new(sites.map(|site| hook(site, action.clone())).into());
                    set.apply().unwrap();
                    wait_until("the hook is hit", || set.hooks()[0].hits() > 0);
                    set.remove().unwrap();
                }
            },
        );
    });
    assert_eq!(sites.map(|site| subject.word(site)), before);
}

#[test]
fn detours_come_and_go_under_busy_and_short_lived_threads() {
    if in_own_process(&[]).is_none() {
        install_and_remove(CLOSABLE, 8, 60);
        install_and_remove(NOT_CLOSABLE, 8, 60);
    }
}

#[test]
#[ignore = "takes the whole machine"]
fn detours_come_and_go_under_two_hundred_busy_threads() {
    if in_own_process(&[]).is_none() {
        install_and_remove(CLOSABLE, 200, 3);
        install_and_remove(NOT_CLOSABLE, 200, 3);
    }
}

fn block_all_signals() -> libc::sigset_t {
    // SAFETY: the set is filled before it is used.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        all
    }
}

/// Starts a thread, and returns once it is in the given system call.
fn sleeper<T: Send + 'static>(
    system_call: i64,
    body: impl FnOnce() -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let handle = thread::spawn(move || {
        sender.send(std::fs::canonicalize("/proc/thread-self/syscall").unwrap()).unwrap();
        body()
    });
    let (file, prefix) = (receiver.recv().unwrap(), format!("{system_call} "));
    wait_until("it sleeps", || std::fs::read_to_string(&file).unwrap().starts_with(&prefix));
    handle
}

#[test]
fn sleeping_threads_are_not_disturbed() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let (subject, (reader, mut writer)) = (Subject::load(), io::pipe().unwrap());
    let readers = [false, true].map(|blocks| {
        let mut reader = reader.try_clone().unwrap();
        sleeper(libc::SYS_read, move || {
            blocks.then(block_all_signals);
            io::Read::read(&mut reader, &mut [0])
        })
    });
    let waiter = sleeper(libc::SYS_rt_sigtimedwait, || {
        // SAFETY: the set is valid, and no details are asked for.
        unsafe { libc::sigwaitinfo(&block_all_signals(), ptr::null_mut()) }
    });
    for name in ["framed", "one_byte_first"] {
        let hook = armed(subject.entry(name), Action::Count);
        assert_eq!((subject.function(name)(1, 2), hook.hits()), (3, 1));
    }

    io::Write::write_all(&mut writer, b"ab").unwrap();
    assert_eq!(readers.map(|reader| reader.join().unwrap().unwrap()), [1, 1]);
    let thread = std::os::unix::thread::JoinHandleExt::as_pthread_t(&waiter);
    // SAFETY: the thread is ours, and waits for any signal.
    unsafe { libc::pthread_kill(thread, libc::SIGUSR1) };
    assert_eq!(waiter.join().unwrap(), libc::SIGUSR1);
}

/// Makes one of the calls that fail after any signal handler, with a time-out. False if it fails.
fn wait_in(system_call: i64, milliseconds: i32) -> bool {
    let time = Duration::from_millis(milliseconds as u64);
    let (tv_sec, tv_nsec) = (time.as_secs() as i64, time.subsec_nanos().into());
    // SAFETY: each call is given valid arguments, and writes at most one event.
    unsafe {
        let epoll = OwnedFd::from_raw_fd(libc::epoll_create1(0));
        let mut event = mem::zeroed();
        let result = match system_call {
            libc::SYS_poll => libc::poll(ptr::null_mut(), 0, milliseconds),
            libc::SYS_epoll_wait => {
                libc::epoll_wait(epoll.as_raw_fd(), &mut event, 1, milliseconds)
            }
            _ => libc::nanosleep(&libc::timespec { tv_sec, tv_nsec }, ptr::null_mut()),
        };
        result == 0
    }
}

#[test]
fn no_call_is_interrupted_whether_it_sleeps_or_is_about_to() {
    const CALLS: [i64; 3] = [libc::SYS_poll, libc::SYS_epoll_wait, libc::SYS_clock_nanosleep];
    if in_own_process(&[]).is_some() {
        return;
    }
    let subject = Subject::load();
    let sleepers = CALLS.map(|call| sleeper(call, move || wait_in(call, 3_600_000)));
    let (functions, turn) = (CLOSABLE.map(|it| subject.function(it)), AtomicUsize::new(0));
    // These threads wake at any moment of the patching, and run straight into the prologues.
    let call = || {
        let turn = turn.fetch_add(1, Relaxed);
        assert!(wait_in(CALLS[turn % 3], i32::from(turn.is_multiple_of(8))));
        (0..1000).for_each(|n| functions.iter().for_each(|it| assert_eq!(it(n, 2), n + 2)));
    };
    under_load(6, call, || {
        for _ in 0..100 {
            let set =
                PatchSet::new(CLOSABLE.map(|it| hook(subject.entry(it), Action::Count)).into());
            set.apply().unwrap();
            set.remove().unwrap();
        }
    });
    assert!(!sleepers.iter().any(|sleeper| sleeper.is_finished()));
}

#[test]
fn a_function_that_the_patching_itself_calls_can_be_hooked() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let libc = Image::loaded("libc.so.6").unwrap();
    let hook = armed(Site::entry(&libc.find("clock_gettime").unwrap()), Action::Count);
    let before = hook.hits();
    std::hint::black_box(std::time::Instant::now());
    assert_eq!(hook.hits(), before + 1);
}

#[test]
fn a_busy_thread_that_blocks_signals_is_named() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let (subject, id) = (Subject::load(), AtomicI32::new(0));
    let site = subject.entry("framed");
    let before = subject.word(site);
    let spin = || {
        if id.load(SeqCst) == 0 {
            block_all_signals();
            // SAFETY: this call cannot fail.
            id.store(unsafe { libc::gettid() }, SeqCst);
        }
    };
    under_load(1, spin, || {
        wait_until("signals are blocked", || id.load(SeqCst) != 0);
        let refusal = hook(site, Action::Count).arm();
        assert!(matches!(refusal, Err(Error::ThreadNotParked(it)) if it == id.load(SeqCst)));
        assert_eq!(subject.word(site), before);
        // One aligned instruction is replaced without parking anyone.
        armed(subject.entry("rip_load"), Action::Count);
    });
}

#[test]
fn a_prologue_hidden_by_another_signal_handler_is_waited_for() {
    static ENTRY: AtomicUsize = AtomicUsize::new(0);
    static CLOSINGS: AtomicUsize = AtomicUsize::new(0);
    static ANSWER: usize = 42;
    /// Stays until the prologue has been closed and opened again, then repairs the argument.
    extern "C" fn on_fault(_: i32, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
        const XOR: u8 = 0x31;
        const SHORT_JUMP: u8 = 0xeb;
        // SAFETY: `ENTRY` is a function of the library.
        let after_push = || unsafe { ptr::read_volatile((ENTRY.load(SeqCst) + 1) as *const u8) };
        for byte in [XOR, SHORT_JUMP] {
            while after_push() == byte {
                thread::sleep(Duration::from_micros(100));
            }
        }
        CLOSINGS.fetch_add(usize::from(after_push() != 0xe9), SeqCst);
        context.uc_mcontext.gregs[libc::REG_RDI as usize] = &raw const ANSWER as i64;
    }
    if in_own_process(&[]).is_some() {
        return;
    }
    let subject = Subject::load();
    ENTRY.store(subject.address("early_load"), SeqCst);
    // SAFETY: the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_fault as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
    }
    let load = subject.function("early_load");
    let faulting = sleeper(libc::SYS_clock_nanosleep, move || load(0, 0));
    let _hook = armed(subject.entry("early_load"), Action::Count);
    assert_eq!((faulting.join().unwrap(), CLOSINGS.load(SeqCst)), (42, 1));
}
