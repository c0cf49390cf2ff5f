//! Runs real sites against a made-up heap. The counts are static, so the tests take turns.

use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread;

use super::*;
use crate::probes::barriers::counters::tests::{taken, while_full};
use crate::probes::lock;

const REGION: usize = 1 << 20;
/// So high that the card table's base is below zero.
const HEAP: usize = 1 << 60;
/// The cards of the first 1,536 bytes of the heap.
static CARDS: [u8; 3] = [4, 0, 0xff];
const IN_YOUNG: usize = HEAP;
const IN_DIRTY: usize = HEAP + 512;
const IN_CLEAN: usize = HEAP + 1535;

static SITES: LazyLock<Sites> = LazyLock::new(|| {
    let card_base = (CARDS.as_ptr() as usize).wrapping_sub(HEAP >> 9);
    let cards = Some(Cards { card_shift: 9, card_base, young_card: 4, dirty_card: 0 });
    let geometry = Geometry { region_shift: 20, cards };
    Sites::new(geometry, counters())
});

fn counters() -> &'static Counters {
    Counters::prepare().unwrap()
}

struct Turn {
    _guard: MutexGuard<'static, ()>,
}

fn take_turn() -> Turn {
    static TURN: Mutex<()> = Mutex::new(());
    Turn { _guard: lock(&TURN) }
}

impl Drop for Turn {
    fn drop(&mut self) {
        counters().release();
    }
}

fn counted(work: impl FnOnce()) -> [u64; 7] {
    let before = counters().read(&SITES.geometry);
    work();
    counters().read(&SITES.geometry).since(&before).named().map(|(_, count)| count)
}

/// The 16 general registers, of which `rsp` is unused, and then the flags.
type Machine = [usize; 17];
const FLAGS: usize = 16;
const ZERO_FLAG: usize = 0x40;

/// A function that loads a `Machine`, runs a site, and saves the `Machine` again. The site finds
/// `rdi`'s value on top of the stack.
fn compile(site: Vec<u8>) -> extern "C" fn(&mut Machine) {
    let mut code = dynasmrt::x64::Assembler::new().unwrap();
    let general = || registers().filter(|&number| number != 7);
    dynasm!(code; .arch x64; push rbx; push rbp; push r12; push r13; push r14; push r15; push rdi
        ; push QWORD [rdi + 56]; push QWORD [rdi + 128]; popfq);
    for number in general().chain([7]) {
        dynasm!(code; .arch x64; mov Rq(number), [rdi + i32::from(number) * 8]);
    }
    code.extend(site);
    dynasm!(code; .arch x64; xchg rdi, [rsp + 8]; pushfq; pop QWORD [rdi + 128]);
    for number in general() {
        dynasm!(code; .arch x64; mov [rdi + i32::from(number) * 8], Rq(number));
    }
    dynasm!(code; .arch x64; pop rax; pop QWORD [rdi + 56]
        ; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret);
    let code = Box::leak(Box::new(code.finalize().unwrap()));
    // SAFETY: the code is never freed, and keeps what the C convention says it must.
    unsafe { std::mem::transmute(code.as_ptr()) }
}

fn registers() -> impl Iterator<Item = u8> + Clone {
    (0..16).filter(|&number| number != 4)
}

/// A store by each kind of site.
fn storers() -> [impl Fn(usize, usize) + Copy + Send; 3] {
    let sites = [
        SITES.ahead(Start { address: 0, value: 1, spare: 2 }),
        SITES.instead_of_xor(1, Operand::Register(0), Operand::Register(0)),
        SITES.before_branch(0),
    ];
    sites.map(compile).map(|function| {
        move |address, value| {
            let mut machine = [0; 17];
            machine[..2].copy_from_slice(&[address, value]);
            machine[FLAGS] = if address ^ value < REGION { ZERO_FLAG } else { 0 };
            function(&mut machine);
        }
    })
}

#[test]
fn each_kind_of_store_reaches_its_counters() {
    let _turn = take_turn();
    for store in storers() {
        for (address, value, expected) in [
            (IN_YOUNG, HEAP + REGION - 1, [1, 1, 0, 0, 0, 0, 0]),
            (IN_YOUNG, HEAP + REGION, [1, 1, 1, 1, 0, 0, 0]),
            (IN_YOUNG, 0, [1, 1, 1, 1, 0, 0, 0]),
            (IN_CLEAN, HEAP, [1, 0, 0, 0, 0, 0, 0]),
            (IN_CLEAN, HEAP - 1, [1, 0, 1, 0, 1, 0, 0]),
            (IN_DIRTY, HEAP, [1, 0, 0, 0, 0, 0, 0]),
            (IN_DIRTY, HEAP + (1 << 40), [1, 0, 1, 0, 1, 1, 0]),
        ] {
            let counts = counted(|| store(address, value));
            assert_eq!(counts, expected, "{value:#x} into {address:#x}");
        }
    }
}

/// Runs `site` with a dirty card's address at `address`, and hands `check` the machine before and after.
fn exercise(site: Vec<u8>, address: u8, across: bool, check: impl Fn(Machine, Machine)) {
    let mut before: Machine = std::array::from_fn(|number| 0x1111_1111_1111 * number);
    before[usize::from(address)] = IN_DIRTY;
    before[FLAGS] = if across { 0 } else { ZERO_FLAG };
    let (function, across) = (compile(site), u64::from(across));
    // The first call has to claim a slot, and the second has one.
    counters().release();
    for mut after in [before; 2] {
        assert_eq!(counted(|| function(&mut after)), [1, 0, across, 0, across, across, 0]);
        check(before, after);
    }
}

#[test]
fn a_site_ahead_changes_only_its_spare_register() {
    let _turn = take_turn();
    for (address, value) in registers().flat_map(|a| registers().map(move |v| (a, v))) {
        let spares = registers().filter(|&it| it != address && it != value);
        let spare = spares.cycle().nth(usize::from(address + value)).unwrap();
        let site = SITES.ahead(Start { address, value, spare });
        assert!(address == value || site[SITE_LENGTH - 1] != NOP, "{site:02x?} is padded");
        exercise(site, address, address != value, |before, mut after| {
            after[usize::from(spare)] = before[usize::from(spare)];
            assert_eq!(after[..FLAGS], before[..FLAGS], "{value} into {address}");
        });
    }
}

#[test]
fn a_site_instead_of_an_xor_does_that_and_no_more() {
    let _turn = take_turn();
    let sources = || registers().map(Operand::Register).chain([Operand::Stack(0)]);
    let index = |operand| if let Operand::Register(number) = operand { number } else { 7 };
    for (target, source) in registers().flat_map(|t| sources().map(move |s| (t, s))) {
        for address in [Operand::Register(target), source] {
            let site = SITES.instead_of_xor(target, source, address);
            exercise(site, index(address), target != index(source), |mut before, after| {
                before[usize::from(target)] ^= before[usize::from(index(source))];
                assert_eq!(after[..FLAGS], before[..FLAGS], "{target} and {source:?}");
            });
        }
    }
}

#[test]
fn a_site_before_a_branch_keeps_registers_and_conditions() {
    const CARRY_ZERO_SIGN_OVERFLOW: usize = 0x8c1;
    let _turn = take_turn();
    for (address, across) in registers().flat_map(|it| [(it, false), (it, true)]) {
        exercise(SITES.before_branch(address), address, across, |before, mut after| {
            after[FLAGS] &= CARRY_ZERO_SIGN_OVERFLOW;
            assert_eq!(after, before, "{address}");
        });
    }
}

#[test]
fn a_site_before_a_bulk_barrier_counts_its_elements_and_keeps_registers() {
    let _turn = take_turn();
    for count in registers() {
        let mut before: Machine = std::array::from_fn(|number| 0x1111_1111_1111 * number);
        (before[usize::from(count)], before[FLAGS]) = (37, 0);
        let function = compile(SITES.before_bulk(count));
        let run = || {
            let mut after = before;
            assert_eq!(counted(|| function(&mut after)), [0, 0, 0, 0, 0, 0, 37]);
            assert_eq!(after[..FLAGS], before[..FLAGS]);
        };
        counters().release();
        assert_eq!(while_full(run), 37);
        // The first of these claims a slot, and the second has one.
        (0..2).for_each(|_| run());
    }
}

#[test]
fn threads_lose_no_count_with_or_without_a_slot() {
    let _turn = take_turn();
    let stores = storers();
    let work = move |rounds| {
        for round in 0..rounds {
            stores[round % 3](IN_YOUNG, IN_YOUNG);
            counters().add_elements(3);
            // A thread ends with a slot, unlike one whose end the probe's hook has seen.
            if round % 1000 == 500 {
                counters().release();
            }
        }
    };
    let together = |rounds| {
        let start = |_| thread::spawn(move || work(rounds));
        let all = || [(); 4].map(start).into_iter().for_each(|thread| thread.join().unwrap());
        let stores = 4 * rounds as u64;
        assert_eq!(counted(all), [stores, stores, 0, 0, 0, 0, 3 * stores]);
    };
    together(100_000);
    assert_eq!(taken(), 0);
    assert_eq!(while_full(|| together(2_000)), 24_000);
}
