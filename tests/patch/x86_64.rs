//! What is particular to x86-64: its prologues and registers.

use hookspot::patch::{Action, Error, Hook, Signature, Site};

use crate::subject::{Subject, armed, each_action, try_hook};

pub const REGISTER_ARGUMENTS: usize = 6;
pub const MOVABLE: &str = "framed misaligned across_pages with_pad relative_load rip_compare own_address \
    short_branch near_branch short_jump tail_jump exactly_five early_call one_byte_first many_pushes";
pub const CLOSABLE: [&str; 5] =
    ["slow_prologue", "framed", "misaligned", "many_pushes", "tail_jump"];
/// Functions that add, in sets that are installed in different ways. With the last two, every thread
/// is parked.
pub const ADDERS: [[&str; 5]; 2] =
    [CLOSABLE, ["slow_prologue", "framed", "misaligned", "across_pages", "one_byte_first"]];

#[test]
fn each_refusal_is_named() {
    let subject = Subject::load();
    let refusal = |name| try_hook(subject.entry(name), Action::Count, 0).unwrap_err();
    assert!(matches!(refusal("too_short"), Error::TooShort(3)));
    assert!(matches!(refusal("early_indirect_call"), Error::CallInPrologue));
    assert!(matches!(refusal("loop_into_prologue"), Error::BranchIntoPrologue(8)));
    assert!(matches!(refusal("loop_to_entry"), Error::BranchIntoPrologue(7)));
    assert!(matches!(refusal("with_jrcxz"), Error::Unrelocatable(2)));
    assert!(matches!(refusal("with_syscall"), Error::Unrelocatable(3)));
    assert!(matches!(refusal("undecodable"), Error::Unrelocatable(1)));
    assert!(matches!(refusal("framed_slot"), Error::NotAFunction(_)));
}

#[test]
fn every_caller_saved_register_survives() {
    const WORDS: usize = 280;
    static RUBBISH: [usize; WORDS] = [0x5a5a_5a5a_5a5a_5a5a; WORDS];
    let subject = Subject::load();
    let kinds = [
        ("xmm", true),
        ("ymm", is_x86_feature_detected!("avx")),
        ("zmm", is_x86_feature_detected!("avx512f")),
    ];
    let kinds = kinds.into_iter().filter(|(_, present)| *present);
    // Clear upper halves are saved in another way.
    for (kind, clear) in kinds.flat_map(|(kind, _)| [(kind, 0), (kind, 1)]) {
        // SAFETY: this is the function's type.
        let round_trip: extern "C" fn(usize, usize, u32) =
            unsafe { std::mem::transmute(subject.address(&format!("round_trip_{kind}"))) };
        let clobber = subject.function(&format!("clobber_{kind}"));
        let registers = || {
            let before: [usize; WORDS] = std::array::from_fn(|at| !(at * 0x0101_0101_0101));
            let mut after = [0usize; WORDS];
            round_trip(before.as_ptr() as usize, after.as_mut_ptr() as usize, clear);
            assert_eq!(before[256..265], after[256..265]);
            after
        };
        let unhooked = registers();
        for site in [subject.entry("nothing"), Site::slot(subject.address("nothing_slot"))] {
            for action in each_action(move |_| _ = clobber(RUBBISH.as_ptr() as usize, 0)) {
                let hook = armed(site, action);
                // A thread's first count takes another path than its later ones.
                assert_eq!([registers(), registers()], [unhooked; 2], "{kind}");
                hook.disarm().unwrap();
                assert_eq!(registers(), unhooked, "{kind}");
                assert_eq!(hook.hits(), 2);
            }
        }
    }
}

#[test]
fn a_hook_for_sse_alone_keeps_general_and_xmm_registers() {
    const WORDS: usize = 280;
    static RUBBISH: [usize; WORDS] = [0x5a5a_5a5a_5a5a_5a5a; WORDS];
    let subject = Subject::load();
    // SAFETY: this is the function's type.
    let round_trip: extern "C" fn(&[usize; WORDS], &mut [usize; WORDS], u32) =
        unsafe { std::mem::transmute(subject.address("round_trip_xmm")) };
    let registers = || {
        let mut after = [0; WORDS];
        round_trip(&std::array::from_fn(|at| !(at * 0x0101_0101_0101)), &mut after, 0);
        after
    };
    let (unhooked, clobber) = (registers(), subject.function("clobber_xmm"));
    let mut signature = Signature::default();
    signature.sse_only = true;
    for action in each_action(move |_| _ = clobber(RUBBISH.as_ptr() as usize, 0)) {
        // SAFETY: the function takes nothing, and its caller uses no wider register.
        let hook = unsafe { Hook::new(subject.entry("nothing"), action, signature) }.unwrap();
        hook.arm().unwrap();
        assert_eq!((registers(), hook.hits()), (unhooked, 1));
    }
}
