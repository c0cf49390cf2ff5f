//! Patching under running threads. Each test has a process to itself, since parking is global.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Barrier, RwLock};
use std::{mem, ptr, thread};

use hookspot::patch::{Action, PatchSet, Site};
use hookspot::symbols::Image;

use crate::native::wait_until;
use crate::processor::ADDERS;
use crate::subject::{Subject, armed, around, each_action, hook, in_own_process};

/// Calls `call` without rest on several threads while `work` runs. Returns the number of calls.
pub fn under_load(threads: usize, call: impl Fn() + Sync, work: impl FnOnce()) -> u64 {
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

pub fn install_and_remove(names: [&str; 5], threads: usize, rounds: usize) {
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
        ADDERS.into_iter().for_each(|names| install_and_remove(names, 8, 60));
    }
}

#[test]
#[ignore = "takes the whole machine"]
fn detours_come_and_go_under_two_hundred_busy_threads() {
    if in_own_process(&[]).is_none() {
        ADDERS.into_iter().for_each(|names| install_and_remove(names, 200, 3));
    }
}

pub fn block_all_signals() -> libc::sigset_t {
    // SAFETY: the set is filled before it is used.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        all
    }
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
