//! Entries that overwrite themselves on first use.

use std::sync::Barrier;
use std::thread;

use hookspot::patch::{Action, Site};

use crate::subject::{Subject, armed, each_action, hook, overwrite};

#[test]
fn threads_that_meet_an_unresolved_entry_are_counted_exactly() {
    let subject = Subject::load();
    let (site, walk) =
        (Site::dispatch(subject.address("dispatch_table")), subject.function("walk"));
    for (narrow, action) in [0, 1, 0].into_iter().zip(each_action(|_| {})) {
        let hook = hook(site, action);
        // The choice is made when the hook is armed, not when it is prepared.
        subject.function("set_narrow")(narrow, 0);
        hook.arm().unwrap();
        let start = Barrier::new(8);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    start.wait();
                    (0..100).for_each(|_| assert_eq!(walk(9, 0), 64 >> narrow));
                });
            }
        });
        assert_eq!((hook.hits(), hook.is_intact()), (8 * 100 * 10, true));
        hook.disarm().unwrap();
        assert_eq!(subject.word(site), subject.address("resolver"));
    }
}

#[test]
fn an_entry_may_resolve_while_the_hook_is_off() {
    let subject = Subject::load();
    let (site, walk) =
        (Site::dispatch(subject.address("dispatch_table")), subject.function("walk"));
    let hook = hook(site, Action::Count);
    walk(0, 0);
    hook.arm().unwrap();
    assert_eq!((walk(2, 0), hook.hits()), (64, 3));
    hook.disarm().unwrap();
    assert_eq!(subject.word(site), subject.address("walk_wide"));
}

#[test]
fn a_resolver_that_was_already_running_is_noticed() {
    let subject = Subject::load();
    let site = Site::dispatch(subject.address("dispatch_table"));
    let hook = armed(site, Action::Count);
    subject.function("resolver")(0, 0);
    assert!(!hook.is_intact());
    hook.arm().unwrap();
    assert_eq!((subject.function("walk")(2, 0), hook.hits(), hook.is_intact()), (64, 3, true));
}

#[test]
fn an_opaque_resolver_needs_its_function_named() {
    let subject = Subject::load();
    let (table, walk) = (subject.address("dispatch_table"), subject.function("walk"));
    let named = Site::dispatch_to(table, subject.address("walk_wide"));
    for (site, hits, intact) in [(Site::dispatch(table), 1, false), (named, 3, true)] {
        overwrite(site, subject.address("opaque_resolver"));
        let hook = armed(site, Action::Count);
        assert_eq!((walk(2, 0), hook.hits(), hook.is_intact()), (64, hits, intact));
        assert_eq!(hook.disarm().is_ok(), intact);
    }
}
