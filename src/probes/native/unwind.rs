//! Steps from a native frame to its caller, by the tables that C++ exceptions use.
//!
//! The compiler's own unwinder will not do in `malloc`: it takes locks, allocates, and faults on a wrong
//! table. This one copies what it reads through the kernel, and follows only the rules of ordinary frames.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, Vendor,
};

use crate::arch::{self, DWARF_FRAME_POINTER, DWARF_STACK_POINTER};
use crate::patch::read_directly;

const WORD: usize = size_of::<usize>();
/// The room for a function's entry in `.eh_frame`, and before it for the common entry that it refers to.
const COMMON_BYTES: usize = 256;
const ENTRY_BYTES: usize = 8192;
/// How much of a stack is copied at once.
const WINDOW_BYTES: usize = 4096;
/// The bytes before the table of an index, and how many of its pairs are copied at once.
const HEADER_BYTES: usize = 12;
const RUN: usize = 512;

/// A library's `.eh_frame_hdr`, which lists its functions and their entries in the order of their addresses.
#[derive(Clone)]
pub struct Index {
    address: usize,
    count: usize,
    /// The first function of each run.
    firsts: Box<[usize]>,
}

/// A frame at a call: its return address, and its stack and frame pointers.
pub type Registers = [usize; 3];

/// How to find a frame's caller, whose stack pointer is the *base* here.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Rule {
    /// From the stack pointer or the frame pointer to the base. 0 if there is no way on.
    distance: u32,
    is_from_frame_pointer: bool,
    /// Words below the base. 0 for a frame pointer that the function leaves alone.
    return_address: u16,
    frame_pointer: u16,
}

/// The memory that one walk needs, which would be too much for some threads' stacks.
pub struct Unwinder {
    context: UnwindContext<usize, Fixed>,
    entries: [u8; COMMON_BYTES + ENTRY_BYTES],
    window: [u8; WINDOW_BYTES],
    /// The address of the window, and how much of it has been read.
    copied: (usize, usize),
}

struct Fixed;

impl UnwindContextStorage<usize> for Fixed {
    type Rules = [(Register, RegisterRule<usize>); arch::SAVED_REGISTERS];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl Index {
    /// Linkers write one kind: version 1, with a table of pairs of 32-bit distances from the index.
    pub fn new(index: &[u8]) -> Option<Self> {
        let (&[1, 0x1b, 0x03, 0x3b, _, _, _, _, a, b, c, d], table) = index.split_first_chunk()?
        else {
            return None;
        };
        let pairs = table.as_chunks().0.get(..u32::from_ne_bytes([a, b, c, d]) as usize)?;
        let address = index.as_ptr() as usize;
        let firsts = pairs.iter().step_by(RUN).map(|pair| addresses(address, pair)[0]).collect();
        Some(Self { address, count: pairs.len(), firsts })
    }

    /// The entry of the last function that starts at or before `pc`.
    fn entry(&self, pc: usize, buffer: &mut [u8]) -> Option<usize> {
        let first = self.firsts.partition_point(|&it| it <= pc).checked_sub(1)? * RUN;
        let run = &mut buffer[..8 * RUN.min(self.count - first)];
        let length = read_directly(self.address + HEADER_BYTES + 8 * first, run);
        let pairs = run[..length].as_chunks().0;
        let after = pairs.partition_point(|pair| addresses(self.address, pair)[0] <= pc);
        Some(addresses(self.address, pairs[..after].last()?)[1])
    }
}

fn addresses(index: usize, &[a, b, c, d, e, f, g, h]: &[u8; 8]) -> [usize; 2] {
    [[a, b, c, d], [e, f, g, h]]
        .map(|it| index.wrapping_add_signed(i32::from_ne_bytes(it) as isize))
}

fn read_pair(address: usize) -> Option<[u32; 2]> {
    let mut halves = [[0; 4]; 2];
    (read_directly(address, halves.as_flattened_mut()) == 8).then(|| halves.map(u32::from_ne_bytes))
}

impl Rule {
    pub fn pack(self) -> u64 {
        let Self { distance, is_from_frame_pointer, return_address, frame_pointer } = self;
        let base = u64::from(distance) << 1 | u64::from(is_from_frame_pointer);
        base << 32 | u64::from(return_address) << 16 | u64::from(frame_pointer)
    }

    pub fn unpack(word: u64) -> Self {
        Self {
            distance: (word >> 33) as u32,
            is_from_frame_pointer: word >> 32 & 1 == 1,
            return_address: (word >> 16) as u16,
            frame_pointer: word as u16,
        }
    }
}

impl Unwinder {
    pub fn new() -> Self {
        Self { context: UnwindContext::new_in(), entries: [0; _], window: [0; _], copied: (0, 0) }
    }

    /// The rule for the frame that returns to `pc`. It takes four copies.
    #[inline(never)]
    pub fn rule(&mut self, index: &Index, pc: usize) -> Option<Rule> {
        let (call, entry) = (pc - 1, index.entry(pc - 1, &mut self.entries)?);
        let [length, back] = read_pair(entry)?;
        // The two entries are laid side by side, as a section that has no others.
        let (common, own) = self.entries.split_at_mut(COMMON_BYTES);
        let own = own.get_mut(..4 + length.max(4) as usize)?;
        let common_bytes = read_directly(entry.wrapping_add(4).wrapping_sub(back as usize), common);
        if common_bytes == 0 || read_directly(entry, own) < own.len() {
            return None;
        }
        own[4..8].copy_from_slice(&(COMMON_BYTES as u32 + 4).to_ne_bytes());
        let mut section = EhFrame::new(&self.entries, NativeEndian);
        section.set_vendor(Vendor::AArch64);
        let bases = BaseAddresses::default().set_eh_frame(entry.wrapping_sub(COMMON_BYTES) as u64);
        let offset = EhFrameOffset(COMMON_BYTES);
        let entry = section.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
        let row =
            entry.unwind_info_for_address(&section, &bases, &mut self.context, call as u64).ok()?;

        let &CfaRule::RegisterAndOffset { register: Register(base), offset } = row.cfa() else {
            return None;
        };
        let saved = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => u16::try_from(offset / -(WORD as i64)).ok(),
            None | Some(RegisterRule::SameValue) => Some(0),
            Some(_) => None,
        };
        [DWARF_STACK_POINTER, DWARF_FRAME_POINTER].contains(&base).then_some(Rule {
            distance: u32::try_from(offset).ok().filter(|&it| it < 1 << 31)?,
            is_from_frame_pointer: base == DWARF_FRAME_POINTER,
            return_address: saved(entry.cie().return_address_register()).filter(|&it| it > 0)?,
            frame_pointer: saved(Register(DWARF_FRAME_POINTER))?,
        })
    }

    /// The caller's registers. Each frame lies above the last, so a walk ends.
    pub fn step(&mut self, [_, sp, fp]: Registers, rule: Rule) -> Option<Registers> {
        let from = if rule.is_from_frame_pointer { fp } else { sp };
        let base =
            from.checked_add(rule.distance as usize).filter(|&it| rule.distance > 0 && it > sp)?;
        let mut below = |words: u16| self.word(base.checked_sub(usize::from(words) * WORD)?);
        let fp = if rule.frame_pointer == 0 { fp } else { below(rule.frame_pointer)? };
        Some([arch::code_address(below(rule.return_address)?), base, fp])
    }

    /// Ends a walk. The copy goes, or a search for pointers would take this library for their owner.
    pub fn finish(&mut self) {
        (self.window, self.copied) = ([0; _], (0, 0));
    }

    fn word(&mut self, address: usize) -> Option<usize> {
        let (start, length) = self.copied;
        if address < start || address - start >= length.saturating_sub(WORD - 1) {
            self.copied = (address, read_directly(address, &mut self.window));
        }
        let (start, length) = self.copied;
        Some(usize::from_ne_bytes(*self.window[..length].get(address - start..)?.first_chunk()?))
    }
}
