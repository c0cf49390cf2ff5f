//! Neither the caller nor the function can tell that a hook is there.

use std::sync::{Arc, Mutex};

use hookspot::patch::Action;

use crate::subject::{Subject, armed, around, each_action, enter, try_hook};

/// How many of the arguments of `digits`.
const ON_STACK: usize = 9 - crate::processor::REGISTER_ARGUMENTS;

type Digits = extern "C" fn(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64;

fn call_digits(subject: &Subject) -> i64 {
    // SAFETY: this is the function's type.
    let digits = unsafe { std::mem::transmute::<usize, Digits>(subject.address("digits")) };
    digits(1, 2, 3, 4, 5, 6, 7, 8, 9)
}

#[test]
fn stack_arguments_survive() {
    let subject = Subject::load();
    for declared in [ON_STACK, ON_STACK + 1, 64] {
        for action in each_action(|_| {}) {
            let hook = try_hook(subject.entry("digits"), action, declared).unwrap();
            hook.arm().unwrap();
            assert_eq!((call_digits(&subject), hook.hits()), (123_456_789, 1));
        }
    }
    assert!(try_hook(subject.entry("digits"), Action::Count, 65).is_err());
}

#[test]
fn a_handler_reads_and_changes_arguments_and_sees_the_result() {
    let (subject, seen) = (Subject::load(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let action = around(
        |call| {
            assert_eq!((call.scratch, call.result()), ([0, 0], 0));
            call.scratch = [call.arg(0), call.arg(8)];
            call.set_arg(0, 7);
            call.set_arg(8, 0);
        },
        move |call| {
            let arguments = (0..9).map(|index| call.arg(index));
            log.lock().unwrap().extend(arguments.chain(call.scratch).chain([call.result()]));
        },
    );
    let hook = try_hook(subject.entry("digits"), action, ON_STACK).unwrap();
    hook.arm().unwrap();
    assert_eq!(call_digits(&subject), 723_456_780);
    assert_eq!(*seen.lock().unwrap(), [7, 2, 3, 4, 5, 6, 7, 8, 0, 1, 9, 723_456_780]);
}

#[test]
fn variadic_and_floating_point_calls_survive() {
    type Sum = unsafe extern "C" fn(i32, ...) -> f64;
    let subject = Subject::load();
    for action in each_action(|_| _ = std::hint::black_box(format!("{}", 2.5f64.ln()))) {
        let hooks = ["sum", "third"].map(|name| armed(subject.entry(name), action.clone()));
        // SAFETY: this is the function's type, and the count is right.
        let total =
            unsafe { std::mem::transmute::<usize, Sum>(subject.address("sum"))(3, 0.5, 1.0, 8.0) };
        assert_eq!((total, subject.function("check_third")(10, 0)), (9.5, 1));
        assert_eq!(hooks.map(|hook| hook.hits()), [1, 1]);
    }
}

#[test]
fn errno_survives_in_both_directions() {
    let subject = Subject::load();
    let swap_errno = subject.function("swap_errno");
    for action in each_action(|_| assert!(std::fs::metadata("").is_err())) {
        let hook = armed(subject.entry("swap_errno"), action);
        swap_errno(1001, 0);
        assert_eq!(swap_errno(1002, 0), 1001);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(1002));
        assert_eq!((hook.hits(), hook.panicked()), (2, false));
    }
}

#[test]
fn each_recursive_call_has_its_own_scratch() {
    let (subject, seen) = (Subject::load(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let action = around(
        |call| call.scratch[0] = call.arg(0),
        move |call| log.lock().unwrap().push((call.scratch[0], call.result())),
    );
    let _hook = armed(subject.entry("factorial"), action);
    assert_eq!(subject.function("factorial")(4, 0), 24);
    assert_eq!(*seen.lock().unwrap(), [(1, 1), (2, 2), (3, 6), (4, 24)]);
}

#[test]
fn a_deep_recursion_is_counted_whole_and_does_not_overflow_the_stack() {
    let (subject, exits) = (Subject::load(), Arc::new(Mutex::new(0)));
    let count = exits.clone();
    let action = around(|_| {}, move |_| *count.lock().unwrap() += 1);
    let hook = try_hook(subject.entry("factorial"), action, 64).unwrap();
    hook.arm().unwrap();
    let factorial = subject.function("factorial");
    let thread = std::thread::Builder::new().stack_size(1 << 20);
    thread.spawn(move || factorial(10_000, 0)).unwrap().join().unwrap();
    assert_eq!((hook.hits(), *exits.lock().unwrap()), (10_000, 64));
}

#[test]
fn an_exception_passes_through() {
    let subject = Subject::load();
    for action in each_action(|_| {}) {
        let hook = armed(subject.entry("thrower"), action);
        assert_eq!((subject.function("catcher")(41, 0), hook.hits()), (42, 1));
    }
}

#[test]
fn the_return_address_is_the_callers() {
    let subject = Subject::load();
    let caller = subject.image.find("catcher").unwrap();
    let within = caller.address..caller.address + caller.size;
    let action = enter(move |call| assert!(within.contains(&call.return_address())));
    let hook = armed(subject.entry("thrower"), action);
    subject.function("catcher")(0, 0);
    assert_eq!((hook.hits(), hook.panicked()), (1, false));
}

#[test]
fn generated_code_runs_and_is_not_writable() {
    let subject = Subject::load();
    let site = subject.adder_slot("Adder::add");
    for action in each_action(|_| {}) {
        let hook = armed(site, action);
        assert_eq!((subject.function("add")(2, 3), hook.hits()), (5, 1));
        assert_ne!(subject.word(site), subject.address("Adder::add"));
        let protection = region::query(subject.word(site) as *const u8).unwrap().protection();
        assert_eq!(protection, region::Protection::READ_EXECUTE);
        hook.disarm().unwrap();
    }
}
