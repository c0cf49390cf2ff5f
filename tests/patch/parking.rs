//! How x86-64's detours deal with threads that sleep, block signals, or stand within a prologue.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use hookspot::patch::{Action, Error, PatchSet};

use crate::native::wait_until;
use crate::processor::CLOSABLE;
use crate::subject::{Subject, armed, hook, in_own_process};
use crate::threads::{block_all_signals, under_load};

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
            if blocks {
                block_all_signals();
            }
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
        armed(subject.entry("relative_load"), Action::Count);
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
