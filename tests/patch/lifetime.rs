//! Panics, the release of handlers, and memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use hookspot::patch::{Action, PatchSet, Site};

use crate::subject::{Subject, armed, around, each_action, enter, hook, in_own_process};

thread_local! {
    /// This thread's allocations, and the bytes that it holds.
    static USE: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: all work is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        USE.set((USE.get().0 + 1, USE.get().1 + layout.size() as isize));
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        USE.set((USE.get().0, USE.get().1 - layout.size() as isize));
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn every_kind_of_hook(subject: &Subject) -> PatchSet {
    let table = Site::dispatch(subject.address("dispatch_table"));
    let sites = [subject.adder_slot("Adder::add"), table, subject.entry("framed")];
    let hooks = sites.iter().flat_map(|site| each_action(|_| {}).map(|it| hook(*site, it)));
    PatchSet::new(hooks.collect())
}

#[test]
fn switching_and_calling_allocate_nothing() {
    let subject = Subject::load();
    let (set, add) = (every_kind_of_hook(&subject), subject.function("add"));
    set.install().unwrap();
    let before = USE.get();
    for _ in 0..10_000 {
        set.arm().unwrap();
        add(1, 2);
        set.disarm().unwrap();
    }
    assert_eq!((USE.get(), set.hooks()[2].hits()), (before, 10_000));
}

#[test]
fn rounds_of_hooking_leave_no_growth() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let subject = Subject::load();
    let round = || {
        let set = every_kind_of_hook(&subject);
        set.apply().unwrap();
        subject.function("framed")(1, 2);
        set.remove().unwrap();
    };
    let footprint = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().count();
        (USE.get().1, maps, descriptors)
    };
    (0..3).for_each(|_| round());
    let before = footprint();
    (0..200).for_each(|_| round());
    assert_eq!(footprint(), before);
}

#[test]
fn a_panic_ends_the_handler_and_nothing_else() {
    let subject = Subject::load();
    let (site, framed) = (subject.entry("framed"), subject.function("framed"));
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let fail = |call: &mut hookspot::patch::Call| {
        CALLS.fetch_add(1, SeqCst);
        call.arg(crate::processor::REGISTER_ARGUMENTS);
    };
    for action in [enter(fail), around(fail, fail), around(|_| {}, fail)] {
        let hook = armed(site, action);
        assert!(!hook.panicked());
        assert_eq!([framed(1, 2), framed(3, 4)], [3, 7]);
        assert_eq!((hook.panicked(), hook.hits(), CALLS.swap(0, SeqCst)), (true, 2, 1));
        assert!(hook.wait_idle(Duration::ZERO));
    }
}

#[test]
fn a_handler_outlives_its_hook_while_a_call_is_open() {
    static MEET: Barrier = Barrier::new(2);
    extern "C" fn linger() -> usize {
        MEET.wait();
        MEET.wait();
        41
    }
    let (subject, result) = (Subject::load(), Arc::new(AtomicUsize::new(0)));
    let (site, seen) = (subject.entry("run_callback"), result.clone());
    let old = armed(site, around(|_| {}, move |call| seen.store(call.result(), SeqCst)));
    let run = subject.function("run_callback");
    let caller = std::thread::spawn(move || run(linger as *const () as usize, 0));
    MEET.wait();
    old.disarm().unwrap();
    assert!(!old.wait_idle(Duration::from_millis(5)));
    drop(old);
    let new = armed(site, around(|_| {}, |_| panic!("this exit is the old hook's")));
    assert_eq!(Arc::strong_count(&result), 2);

    MEET.wait();
    assert_eq!((caller.join().unwrap(), result.load(SeqCst), new.panicked()), (42, 42, false));
    drop(hook(site, Action::Count));
    assert_eq!(Arc::strong_count(&result), 1);
}
