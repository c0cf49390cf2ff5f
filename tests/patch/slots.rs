//! Vtable slots, chains of hooks, and sets.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hookspot::patch::{self, Action, Error, Next, PatchSet, Site};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::subject::{Subject, armed, each_action, hook, overwrite, try_hook};

#[test]
fn a_slot_and_its_protection_are_restored() {
    let subject = Subject::load();
    let (site, add) = (subject.adder_slot("Adder::add"), subject.function("add"));
    let protection = || region::query(site.address() as *const u8).unwrap().protection();
    let original = subject.address("Adder::add");
    for action in each_action(|call| assert_eq!((call.arg(1), call.arg(2)), (2, 3))) {
        let hook = armed(site, action);
        assert_eq!((add(2, 3), hook.hits(), hook.panicked()), (5, 1, false));
        assert_eq!(subject.adder_slot("Adder::add"), site);
        assert_eq!(patch::unhooked_value(site.address()), Some(original));
        assert_eq!(protection(), region::Protection::READ);
        hook.disarm().unwrap();
        assert_eq!((add(2, 3), hook.hits(), subject.word(site)), (5, 1, original));
        assert_eq!(protection(), region::Protection::READ);
    }
}

#[test]
fn a_visit_gets_its_context_and_three_arguments() {
    unsafe extern "C" fn visit(this: usize, a: usize, b: usize, total: usize, next: Next) -> usize {
        // SAFETY: the test's totals outlive its hooks, and the call goes on as it came.
        unsafe {
            (*(total as *const AtomicUsize)).fetch_add(a * 10 + b, Relaxed);
            next(this, a, b)
        }
    }
    let (subject, totals) = (Subject::load(), [AtomicUsize::new(0), AtomicUsize::new(0)]);
    for total in &totals {
        let action = Action::Visit { function: visit, context: &raw const *total as usize };
        let _hook = armed(subject.adder_slot("Adder::add"), action.clone());
        assert_eq!(subject.function("add")(2, 3), 5);
        assert!(matches!(try_hook(subject.entry("framed"), action, 0), Err(Error::Unsupported(_))));
    }
    assert_eq!(totals.map(AtomicUsize::into_inner), [23, 23]);
}

#[test]
fn what_is_not_a_slot_is_refused() {
    let (subject, null) = (Subject::load(), 0usize);
    let slot = subject.adder_slot("Adder::add").address();
    for address in
        [0, 4096, usize::MAX - 7, slot + 1, subject.address("framed"), &raw const null as _]
    {
        let result = try_hook(Site::slot(address), Action::Count, 0);
        assert!(matches!(result, Err(Error::NotASlot(_))), "{address:#x}");
    }
}

#[test]
fn a_slot_that_another_tool_has_changed_is_left_alone() {
    let subject = Subject::load();
    let (site, foreign) = (subject.adder_slot("Adder::add"), subject.address("Adder::negate"));
    let hook = armed(site, Action::Count);
    let stub = subject.word(site);
    overwrite(site, foreign);
    assert!(!hook.is_intact());
    assert!(matches!(hook.disarm(), Err(Error::Changed(_))));
    assert!(matches!(hook.arm(), Err(Error::Changed(_))));
    assert_eq!((subject.word(site), hook.is_armed()), (foreign, false));

    // Once the tool has put back what it found, all works again.
    overwrite(site, stub);
    hook.arm().unwrap();
    hook.disarm().unwrap();
    assert_eq!(subject.word(site), subject.address("Adder::add"));
}

#[test]
fn a_set_that_fails_leaves_nothing_behind() {
    let subject = Subject::load();
    let sites = [
        subject.adder_slot("Adder::add"),
        subject.entry("framed"),
        subject.entry("with_pad"),
        subject.adder_slot("Adder::negate"),
    ];
    let set = PatchSet::new(sites.iter().map(|site| hook(*site, Action::Count)).collect());
    for spoilt in sites {
        let original = subject.word(spoilt);
        overwrite(spoilt, original ^ 1);
        let before = sites.map(|site| subject.word(site));
        assert!(matches!(set.apply(), Err(Error::Changed(at)) if at == spoilt.address()));
        assert_eq!(sites.map(|site| subject.word(site)), before);
        assert!(set.hooks().iter().all(|hook| !hook.is_armed()));
        overwrite(spoilt, original);
    }
    set.apply().unwrap();
    assert!(set.hooks().iter().all(|hook| hook.is_intact()));
}

#[test]
fn hooks_on_one_site_come_and_go_in_any_order() {
    let subject = Subject::load();
    let config = Config { cases: 24, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    let config = Config { failure_persistence: None, ..config };
    for (site, caller) in [
        (subject.adder_slot("Adder::add"), "add"),
        (subject.entry("relative_load"), "relative_load"),
    ] {
        let (original, function) = (subject.word(site), subject.function(caller));
        let steps = prop::collection::vec((0..6usize, 0..3), 1..40);
        let outcome = TestRunner::new(config.clone()).run(&steps, |steps| {
            let fresh = |index: usize| (hook(site, each_action(|_| {})[index % 3].clone()), 0);
            let mut hooks: Vec<_> = (0..6).map(fresh).collect();
            for (index, step) in steps {
                match step {
                    0 => hooks[index].0.arm()?,
                    1 => hooks[index].0.disarm()?,
                    _ => hooks[index] = fresh(index),
                }
                prop_assert_eq!(function(2, 40), 42);
                for (hook, expected) in &mut hooks {
                    *expected += u64::from(hook.is_armed());
                    prop_assert_eq!(hook.hits(), *expected);
                }
            }
            drop(hooks);
            prop_assert_eq!(subject.word(site), original);
            Ok(())
        });
        outcome.unwrap();
    }
}
