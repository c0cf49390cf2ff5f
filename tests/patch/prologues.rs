//! Each kind of prologue is moved or refused.

use hookspot::patch::{Action, Error, PatchSet, Site};
use hookspot::symbols::Image;

use crate::subject::{Subject, armed, each_action, hook, overwrite, try_hook};

#[test]
fn moved_prologues_behave_as_before_and_are_restored() {
    assert_moved(&Subject::load());
}

pub fn assert_moved(subject: &Subject) {
    for name in crate::processor::MOVABLE.split(' ') {
        let (site, function) = (subject.entry(name), subject.function(name));
        let results = || [function(0, 5), function(3, 4)];
        let (bytes, expected) = (subject.word(site), results());
        for action in each_action(|_| {}) {
            let hook = hook(site, action);
            assert_eq!(subject.word(site), bytes, "{name} is patched too early");
            let set = PatchSet::new(vec![hook.clone()]);
            set.apply().unwrap();
            assert_eq!((results(), hook.hits(), hook.is_intact()), (expected, 2, true), "{name}");
            set.disarm().unwrap();
            assert_eq!((results(), hook.hits()), (expected, 2), "{name}");
            set.remove().unwrap();
            assert_eq!((results(), subject.word(site)), (expected, bytes), "{name}");
        }
        let protection = region::query(site.address() as *const u8).unwrap().protection();
        assert_eq!(protection, region::Protection::READ_EXECUTE);
    }
}

#[test]
fn a_function_on_disk_is_refused() {
    let on_disk = Image::open(Image::loaded("libc.so.6").unwrap().path()).unwrap();
    let site = Site::entry(&on_disk.find("getenv").unwrap());
    assert!(matches!(try_hook(site, Action::Count, 0), Err(Error::NotAFunction(_))));
}

#[test]
fn an_entry_that_another_tool_has_patched_is_left_alone() {
    let subject = Subject::load();
    let [before, between, after] =
        ["with_pad", "framed", "relative_load"].map(|name| subject.entry(name));
    let (prepared, applied) = (hook(between, Action::Count), armed(after, Action::Count));
    // On any processor, these are bytes that we did not put there.
    let foreign_jump = 0x9090_9000_0010_00e9;
    for site in [before, between, after] {
        overwrite(site, foreign_jump);
    }
    assert!(matches!(try_hook(before, Action::Count, 0), Err(Error::Changed(_))));
    assert!(matches!(prepared.arm(), Err(Error::Changed(_))));
    assert!(!applied.is_intact());
    assert!(matches!(PatchSet::new(vec![applied]).remove(), Err(Error::Changed(_))));
    assert_eq!([before, between, after].map(|site| subject.word(site)), [foreign_jump; 3]);
}

#[test]
fn an_entry_keeps_its_jump_until_its_last_hook_goes() {
    let subject = Subject::load();
    let site = subject.entry("framed");
    let bytes = subject.word(site);
    let (first, second) = (armed(site, Action::Count), armed(site, Action::Count));
    drop(first);
    assert_eq!((subject.function("framed")(1, 2), second.hits()), (3, 1));
    drop(second);
    assert_eq!(subject.word(site), bytes);
}
