//! Runs real call sites against a made-up heap. The counts are static, so the tests take turns.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread;

use super::*;
use crate::probes::barriers::counters::{add_elements, read, release, set_counting};
use crate::probes::lock;

const REGION: usize = 1 << 20;
/// The cards of the first 1,536 bytes of the heap, which starts at `REGION`.
static CARDS: [u8; 3] = [4, 0, 0xff];
const IN_YOUNG: usize = REGION;
const IN_DIRTY: usize = REGION + 512;
const IN_CLEAN: usize = REGION + 1535;

static THUNKS: LazyLock<Thunks> = LazyLock::new(|| {
    let card_base = CARDS.as_ptr() as usize - (REGION >> 9);
    let geometry =
        Geometry { region_shift: 20, card_shift: 9, card_base, young_card: 4, dirty_card: 0 };
    Thunks::new(&geometry).unwrap()
});

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = lock(&TURN);
    set_counting(true);
    turn
}

fn counted(work: impl FnOnce()) -> [u64; 7] {
    let before = read();
    work();
    read().since(&before).named().map(|(_, count)| count)
}

/// The 16 general registers, of which `rsp` is unused, and then the flags.
type Machine = [usize; 17];

/// A function that loads a `Machine`, runs a site, and saves the `Machine` again. The site finds
/// `rdi`'s value on top of the stack.
fn compile(store: Store, flags: Flags) -> extern "C" fn(&mut Machine) {
    let mut code = Assembler::new(0);
    let general = || (0..16u8).filter(|&number| number != 4 && number != 7);
    dynasm!(code; .arch x64; push rbx; push rbp; push r12; push r13; push r14; push r15; push rdi
        ; push QWORD [rdi + 56]; push QWORD [rdi + 128]; popfq);
    for number in general().chain([7]) {
        dynasm!(code; .arch x64; mov Rq(number), [rdi + i32::from(number) * 8]);
    }
    code.extend(THUNKS.site(store, flags));
    dynasm!(code; .arch x64; xchg rdi, [rsp + 8]; pushfq; pop QWORD [rdi + 128]);
    for number in general() {
        dynasm!(code; .arch x64; mov [rdi + i32::from(number) * 8], Rq(number));
    }
    dynasm!(code; .arch x64; pop rax; pop QWORD [rdi + 56]
        ; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret);
    let code = Code::new(&code.finalize().unwrap()).unwrap();
    // SAFETY: the code is never freed, and keeps what the C convention says it must.
    unsafe { std::mem::transmute(code.address()) }
}

fn storer() -> impl Fn(usize, usize) + Copy {
    let store = Store { address: Operand::Register(0), value: Operand::Register(1) };
    let function = compile(store, Flags::Dead);
    move |address, value| {
        let mut machine = [0; 17];
        machine[..2].copy_from_slice(&[address, value]);
        function(&mut machine);
    }
}

#[test]
fn each_kind_of_store_reaches_its_counters() {
    let _turn = take_turn();
    let store = storer();
    for (address, value, expected) in [
        (IN_YOUNG, 2 * REGION - 1, [1, 1, 0, 0, 0, 0, 0]),
        (IN_YOUNG, 2 * REGION, [1, 1, 1, 1, 0, 0, 0]),
        (IN_YOUNG, 0, [1, 1, 1, 1, 0, 0, 0]),
        (IN_CLEAN, REGION, [1, 0, 0, 0, 0, 0, 0]),
        (IN_CLEAN, REGION - 1, [1, 0, 1, 0, 1, 0, 0]),
        (IN_DIRTY, REGION, [1, 0, 0, 0, 0, 0, 0]),
        (IN_DIRTY, REGION + (1 << 40), [1, 0, 1, 0, 1, 1, 0]),
    ] {
        assert_eq!(counted(|| store(address, value)), expected, "{value:#x} into {address:#x}");
    }
    set_counting(false);
    assert_eq!(counted(|| (store(IN_YOUNG, 0), add_elements(5)).0), [0; 7]);
}

#[test]
fn a_site_keeps_registers_and_flags_whatever_its_operands() {
    const ARITHMETIC: usize = 0x8d5;
    let _turn = take_turn();
    let operands = || (0..16).filter(|&n| n != 4).map(Operand::Register).chain([Operand::Stack(0)]);
    let index = |operand| if let Operand::Register(number) = operand { number.into() } else { 7 };
    let pairs = operands().flat_map(|address| operands().map(move |value| (address, value)));
    for (turn, (address, value)) in pairs.enumerate() {
        let mut before: Machine = std::array::from_fn(|number| 0x1111_1111_1111 * number);
        (before[index(value)], before[index(address)]) = (0, IN_DIRTY);
        before[16] = turn.wrapping_mul(0x9e37_79b9) & ARITHMETIC;
        let across = u64::from(index(value) != index(address));
        for (flags, kept) in [(Flags::Live, 17), (Flags::Dead, 16)] {
            let function = compile(Store { address, value }, flags);
            // The first call has to claim a slot, and the second has one.
            release();
            for mut after in [before; 2] {
                assert_eq!(counted(|| function(&mut after)), [1, 0, across, 0, across, across, 0]);
                after[16] &= ARITHMETIC;
                assert_eq!(after[..kept], before[..kept], "{value:?} into {address:?}");
            }
        }
    }
}

#[test]
fn threads_lose_no_count_with_or_without_a_slot() {
    let _turn = take_turn();
    let store = storer();
    let work = || {
        for round in 0..100_000 {
            store(IN_YOUNG, IN_YOUNG);
            add_elements(3);
            if round % 1000 == 999 {
                release();
            }
        }
    };
    let together = || thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let expected = [400_000, 400_000, 0, 0, 0, 0, 1_200_000];

    let owned = || TABLE.slots.iter().filter(|slot| slot.owner.load(Relaxed) != 0).count();
    let before = (owned(), TABLE.shared.elements.load(Relaxed));
    assert_eq!(counted(together), expected);
    assert_eq!((owned(), TABLE.shared.elements.load(Relaxed)), before);

    TABLE.slots.iter().for_each(|slot| slot.owner.store(1, SeqCst));
    assert_eq!(counted(together), expected);
    TABLE.slots.iter().for_each(|slot| slot.owner.store(0, SeqCst));
    assert_eq!(TABLE.shared.elements.load(Relaxed), before.1 + 1_200_000);
}
