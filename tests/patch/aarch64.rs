//! What is particular to aarch64: its prologues and registers, landing pads, and pages that are replaced.

use std::arch::is_aarch64_feature_detected;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hookspot::patch::{Action, Error, Hook, Signature, Site};

use crate::native::wait_until;
use crate::subject::{Subject, armed, around, each_action, in_own_process, try_hook};
use crate::threads::{block_all_signals, install_and_remove, under_load};
use crate::{native, prologues};

pub const REGISTER_ARGUMENTS: usize = 8;
pub const MOVABLE: &str = "framed with_pad signed_a signed_b across_pages relative_load own_address \
    literal_w literal_x literal_signed literal_s literal_d literal_q literal_prefetch if_zero \
    if_not_zero if_bit if_no_high_bit always tail_jump only_return";
/// Functions that add, in sets that are installed in different ways.
pub const ADDERS: [[&str; 5]; 1] =
    [["framed", "with_pad", "signed_a", "across_pages", "only_adds"]];

/// The library, built so that the processor checks where indirect branches land.
fn guarded() -> Subject {
    // The C library's start files need not have landing pads.
    let flags = ["-mbranch-protection=standard", "-Wa,--defsym,GUARDED=1", "-nostartfiles"];
    Subject::of(&Subject::compile(&[&flags[..], &["-Wl,-z,force-bti"]].concat()))
}

#[test]
fn each_refusal_is_named() {
    let subject = Subject::load();
    let refusal = |name| try_hook(subject.entry(name), Action::Count, 0).unwrap_err();
    assert!(matches!(refusal("too_short"), Error::TooShort(4)));
    assert!(matches!(refusal("early_call"), Error::CallInPrologue));
    assert!(matches!(refusal("early_indirect_call"), Error::CallInPrologue));
    assert!(matches!(refusal("loop_into_prologue"), Error::BranchIntoPrologue(12)));
    assert!(matches!(refusal("loop_to_entry"), Error::BranchIntoPrologue(4)));
    assert!(matches!(refusal("with_syscall"), Error::Unrelocatable(0)));
    assert!(matches!(refusal("undecodable"), Error::Unrelocatable(0)));
    assert!(matches!(refusal("framed_slot"), Error::NotAFunction(_)));
}

#[test]
fn every_caller_saved_register_survives() {
    /// Room for the longest vectors that there can be.
    const WORDS: usize = 32 + 34 * 32;
    static RUBBISH: [usize; WORDS] = [0x5a5a_5a5a_5a5a_5a5a; WORDS];
    let subject = Subject::load();
    let with_sve = is_aarch64_feature_detected!("sve").then_some(("z", false));
    for (kind, sse_only) in [("q", true), ("q", false)].into_iter().chain(with_sve) {
        let [round_trip, clobber] =
            ["round_trip", "clobber"].map(|name| subject.function(&format!("{name}_{kind}")));
        let before: [usize; WORDS] = std::array::from_fn(|at| !(at * 0x0101_0101_0101));
        let registers = || {
            let mut after = [0usize; WORDS];
            round_trip(before.as_ptr() as usize, after.as_mut_ptr() as usize);
            after
        };
        let unhooked = registers();
        assert_eq!((&before[..16], &before[32..96]), (&unhooked[..16], &unhooked[32..96]));
        let mut signature = Signature::default();
        signature.sse_only = sse_only;
        for site in [subject.entry("nothing"), Site::slot(subject.address("nothing_slot"))] {
            for action in each_action(move |_| _ = clobber(RUBBISH.as_ptr() as usize, 0)) {
                // SAFETY: the function takes nothing, and with `sse_only` its caller uses no SVE.
                let hook = unsafe { Hook::new(site, action, signature) }.unwrap();
                hook.arm().unwrap();
                assert_eq!(registers(), unhooked, "{kind}");
                hook.disarm().unwrap();
                assert_eq!((registers(), hook.hits()), (unhooked, 1), "{kind}");
            }
        }
    }
}

/// Whether a child process dies of calling `address`.
fn is_illegal_to_call(address: usize) -> bool {
    let mut status = 0;
    // SAFETY: the child only makes system calls and that one call, and the parent waits for it.
    unsafe {
        match libc::fork() {
            0 => {
                libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
                libc::close(libc::STDERR_FILENO);
                std::mem::transmute::<usize, extern "C" fn()>(address)();
                libc::_exit(0)
            }
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    ExitStatus::from_raw(status).signal() == Some(libc::SIGILL)
}

#[test]
fn landing_pads_stay_and_are_still_checked() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let subject = guarded();
    prologues::assert_moved(&subject);
    let (site, past_pad) = (subject.entry("nothing"), subject.address("only_return") + 4);
    let _hooks = [site, subject.entry("literal_w")].map(|site| armed(site, Action::Count));
    assert_eq!(is_illegal_to_call(past_pad), is_aarch64_feature_detected!("bti"));
    assert!(!is_illegal_to_call(site.address()));
}

#[test]
fn slots_resolvers_and_exceptions_work_with_signed_return_addresses() {
    let subject = guarded();
    let table = Site::dispatch(subject.address("dispatch_table"));
    for action in each_action(|_| {}) {
        let sites = [subject.adder_slot("Adder::add"), table, subject.entry("thrower")];
        let hooks = sites.map(|site| armed(site, action.clone()));
        let results = ["add", "walk", "catcher"].map(|name| subject.function(name)(2, 3));
        assert_eq!((results, hooks.map(|hook| hook.hits())), ([5, 64, 3], [1, 3, 1]));
    }
    let caller = subject.image.find("signed_a").unwrap();
    let within = caller.address..caller.address + caller.size;
    let check =
        move |call: &mut hookspot::patch::Call| assert!(within.contains(&call.return_address()));
    let hook = armed(subject.entry("factorial"), around(|_| {}, |_| {}));
    let inner = armed(subject.entry("framed"), around(check.clone(), check));
    let results = [subject.function("factorial")(5, 0), subject.function("signed_a")(1, 2)];
    assert_eq!((results, hook.hits(), inner.hits(), inner.panicked()), ([120, 3], 5, 1, false));
}

#[test]
fn a_detour_takes_no_signal_even_under_a_busy_thread_that_blocks_them() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let handlers = || {
        Vec::from_iter((libc::SIGRTMIN()..libc::SIGRTMAX()).map(|signal| {
            // SAFETY: all zeros is a valid `sigaction`, and the call only reads the disposition.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                action.sa_sigaction
            }
        }))
    };
    let (before, is_blocked) = (handlers(), AtomicBool::new(false));
    let spin = || {
        block_all_signals();
        is_blocked.store(true, SeqCst);
    };
    under_load(1, spin, || {
        wait_until("signals are blocked", || is_blocked.load(SeqCst));
        install_and_remove(ADDERS[0], 1, 3);
    });
    assert_eq!(handlers(), before);
}

#[test]
fn a_hooked_page_is_still_known_by_its_file() {
    let folder = native::scratch();
    let path = folder.path().join("libkept.so");
    std::fs::write(&path, Subject::compile(&[])).unwrap();
    let subject = Subject { image: native::load(&path) };
    let hook = armed(subject.entry("framed"), Action::Count);
    assert_eq!((subject.function("framed")(1, 2), hook.hits()), (3, 1));
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| {
        let mut bounds = line.split(['-', ' ']).flat_map(|it| usize::from_str_radix(it, 16));
        (bounds.next().unwrap()..bounds.next().unwrap()).contains(&hook.site().address())
    });
    assert!(line.unwrap().ends_with("/libkept.so"), "{maps}");
}

#[test]
fn the_marks_that_tell_code_from_data_are_no_symbols() {
    let image = Subject::load().image;
    let names = Vec::from_iter(image.matching("*").iter().map(|symbol| symbol.name()));
    assert!(names.contains(&"framed".into()) && !names.iter().any(|it| it.starts_with('$')));
}
