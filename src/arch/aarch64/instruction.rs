//! Decodes the few kinds of instruction that the rest of this folder must tell apart.

/// A general register's number. By the instruction, 31 is `sp` or zero.
pub type Register = usize;
pub const FRAME_POINTER: Register = 29;
pub const SP_OR_ZERO: Register = 31;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    /// `adr` and `adrp`.
    Address {
        to: Register,
        address: usize,
    },
    /// A load or prefetch from an address relative to its own.
    Literal {
        address: usize,
    },
    /// `b` and `bl`.
    Branch {
        target: usize,
        is_call: bool,
    },
    /// `b.cond`, `cbz`, `cbnz`, `tbz` and `tbnz`.
    BranchIf {
        test: Test,
        target: usize,
    },
    /// `br`, `blr`, `ret`, and their forms that authenticate.
    Indirect {
        is_call: bool,
    },
    /// `nop`, `bti`, `paciasp` and their kin, by number.
    Hint(u32),
    /// A system call, a breakpoint, or an encoding that is reserved.
    Trap,
    /// `movz`.
    Constant {
        to: Register,
        value: u64,
    },
    /// `mov` between registers.
    Copy {
        to: Register,
        from: Register,
        mask: u64,
    },
    /// `add`, `sub` and `cmp` with a constant.
    Add {
        to: Register,
        from: Register,
        amount: i64,
        mask: u64,
        sets_flags: bool,
    },
    /// `and` and `tst` with a run of bits.
    And {
        to: Register,
        from: Register,
        bits: u64,
        sets_flags: bool,
    },
    /// `csel`.
    Select {
        to: Register,
        from: [Register; 2],
        condition: u32,
        mask: u64,
    },
    /// A load or store at a constant offset from a register.
    Access(Access),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    /// A condition code, of which 0 is "equal" and 1 "not equal".
    Flags(u32),
    /// Whether any of these bits is set, or whether none is.
    Bits { of: Register, bits: u64, any: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub base: Register,
    pub offset: i64,
    /// Of each register.
    pub bytes: usize,
    pub is_store: bool,
    /// One general register, or two for a pair; none for a vector register.
    pub registers: [Option<Register>; 2],
    pub is_pair: bool,
    pub extends_sign: bool,
    pub changes_base: bool,
}

/// The address and encoding of each instruction in `code`, which is at `start`.
pub fn words(start: usize, code: &[u8]) -> impl Iterator<Item = (usize, u32)> {
    (start..).step_by(4).zip(code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)))
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn bit(self, at: u32) -> bool {
        self.0 >> at & 1 == 1
    }

    fn field(self, at: u32, width: u32) -> u32 {
        self.0 >> at & ((1 << width) - 1)
    }

    fn signed(self, at: u32, width: u32) -> i64 {
        ((self.0 << (32 - at - width)) as i32 >> (32 - width)).into()
    }

    fn register(self, at: u32) -> Register {
        self.field(at, 5) as Register
    }
}

pub fn decode(address: usize, word: u32) -> Instruction {
    use Instruction::*;
    let it = Word(word);
    let (to, from) = (it.register(0), it.register(5));
    let mask = if it.bit(31) { u64::MAX } else { u32::MAX.into() };
    let relative = |at, width| address.wrapping_add_signed(4 * it.signed(at, width) as isize);
    let test = |bits| Test::Bits { of: to, bits, any: it.bit(24) };
    if it.is(0x1f00_0000, 0x1000_0000) {
        let distance = (it.signed(5, 19) << 2 | i64::from(it.field(29, 2))) as isize;
        let shift = if it.bit(31) { 12 } else { 0 };
        Address { to, address: (address >> shift).wrapping_add_signed(distance) << shift }
    } else if it.is(0x3b00_0000, 0x1800_0000) {
        Literal { address: relative(5, 19) }
    } else if it.is(0x7c00_0000, 0x1400_0000) {
        Branch { target: relative(0, 26), is_call: it.bit(31) }
    } else if it.is(0xff00_0000, 0x5400_0000) {
        BranchIf { test: Test::Flags(it.field(0, 4)), target: relative(5, 19) }
    } else if it.is(0x7e00_0000, 0x3400_0000) {
        BranchIf { test: test(mask), target: relative(5, 19) }
    } else if it.is(0x7e00_0000, 0x3600_0000) {
        let bit = it.field(31, 1) << 5 | it.field(19, 5);
        BranchIf { test: test(1 << bit), target: relative(5, 14) }
    } else if it.is(0xfe00_0000, 0xd600_0000) {
        Indirect { is_call: it.field(21, 3) == 1 }
    } else if it.is(0xffff_f01f, 0xd503_201f) {
        Hint(it.field(5, 7))
    } else if it.is(0xffc0_0000, 0xd500_0000) {
        // Barriers and system registers.
        Other
    } else if it.is(0x1c00_0000, 0x1400_0000) || it.is(0x9e00_0000, 0) {
        // The first takes in any kind of branch that is newer than this decoder.
        Trap
    } else if it.is(0x7f80_0000, 0x5280_0000) {
        Constant { to, value: u64::from(it.field(5, 16)) << (16 * it.field(21, 2)) }
    } else if it.is(0x7fe0_ffe0, 0x2a00_03e0) {
        Copy { to, from: it.register(16), mask }
    } else if it.is(0x1f80_0000, 0x1100_0000) {
        let amount = i64::from(it.field(10, 12)) << (12 * it.field(22, 1));
        let amount = if it.bit(30) { -amount } else { amount };
        Add { to, from, amount, mask, sets_flags: it.bit(29) }
    } else if it.is(0x1f80_0000, 0x1200_0000) && it.bit(29) == it.bit(30) {
        run_of_bits(it).map_or(Other, |bits| And { to, from, bits, sets_flags: it.bit(29) })
    } else if it.is(0x7fe0_0c00, 0x1a80_0000) {
        Select { to, from: [from, it.register(16)], condition: it.field(12, 4), mask }
    } else {
        access(it).map_or(Other, Access)
    }
}

/// The constant of a logical instruction, unless it is a pattern that repeats.
fn run_of_bits(it: Word) -> Option<u64> {
    let (ones, turn) = (u64::MAX >> (63 - it.field(10, 6)), it.field(16, 6));
    match it.bit(22) {
        true => Some(ones.rotate_right(turn)),
        false if it.bit(31) => None,
        false => Some(u32::try_from(ones).ok()?.rotate_right(turn).into()),
    }
}

fn access(it: Word) -> Option<Access> {
    let (size, is_vector) = (it.field(30, 2), it.bit(26));
    let general = |at| (!is_vector).then(|| it.register(at));
    let single = Access {
        base: it.register(5),
        offset: 0,
        bytes: if is_vector && it.bit(23) { 16 } else { 1 << size },
        is_store: !it.bit(22) && (is_vector || !it.bit(23)),
        registers: [general(0), None],
        is_pair: false,
        extends_sign: !is_vector && it.bit(23),
        changes_base: false,
    };
    if it.is(0x3b00_0000, 0x3900_0000) {
        Some(Access { offset: i64::from(it.field(10, 12)) * single.bytes as i64, ..single })
    } else if it.is(0x3b20_0000, 0x3800_0000) {
        let offset = if it.field(10, 2) == 1 { 0 } else { it.signed(12, 9) };
        Some(Access { offset, changes_base: it.bit(10), ..single })
    } else if it.is(0x3fbf_fc00, 0x089f_fc00) {
        // `ldar` and `stlr`.
        Some(Access { is_store: !it.bit(22), extends_sign: false, ..single })
    } else if it.is(0x3a00_0000, 0x2800_0000) {
        let bytes = if is_vector { 4 << size } else { 4 << (size >> 1) };
        Some(Access {
            offset: if it.field(23, 2) == 1 { 0 } else { it.signed(15, 7) * bytes as i64 },
            bytes,
            is_store: !it.bit(22),
            registers: [general(0), general(10)],
            is_pair: true,
            extends_sign: !is_vector && size == 1,
            changes_base: it.bit(23),
            ..single
        })
    } else {
        None
    }
}
