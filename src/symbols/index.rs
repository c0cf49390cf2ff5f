//! Narrows a symbol table to the few entries that are worth demangling.
//!
//! Most names begin with a class or function that is spelled out, so one pass notes a byte-sized
//! hash of each symbol's first identifier, and a look-up is a `memchr` over those bytes. A name
//! that begins with a wildcard searches the string table instead, unless it is known where it may be.

use std::sync::OnceLock;

use goblin::elf64::sym::{self, Sym};
use memchr::memmem::Finder;

use super::elf::{Table, string_at};
use super::pattern::Pattern;

#[derive(Default)]
pub(super) struct Index {
    keys: OnceLock<Keys>,
    /// The [`bucket`] of each symbol's address, which is a twelfth of what the table takes to read.
    buckets: OnceLock<Vec<u16>>,
}

/// The two bytes of each symbol's hash.
struct Keys {
    low: Vec<u8>,
    high: Vec<u8>,
}

/// Whether the entry stands for code or data at an address in the image.
pub(super) fn is_defined(symbol: &Sym) -> bool {
    const FIRST_RESERVED_SECTION: u16 = 0xff00;
    const LOCAL_LABEL: u8 = sym::STB_LOCAL << 4 | sym::STT_NOTYPE;
    (1..FIRST_RESERVED_SECTION).contains(&symbol.st_shndx)
        && symbol.st_name != 0
        && sym::st_type(symbol.st_info) <= sym::STT_FUNC
        && !(crate::arch::HAS_MAPPING_SYMBOLS
            && symbol.st_info == LOCAL_LABEL
            && symbol.st_size == 0)
}

impl Index {
    /// Every entry that could match.
    pub fn candidates<'a>(&self, table: Table<'a>, pattern: &Pattern) -> Vec<&'a Sym> {
        match (&pattern.first, pattern.needles.first()) {
            (Some(first), _) => self.starting_with(table, first),
            (None, Some(needle)) => holding(table, needle),
            (None, None) => table.symbols.iter().filter(|it| is_defined(it)).collect(),
        }
    }

    /// The entries whose first identifier is that of `name`, and a few others.
    pub fn starting_with<'a>(&self, table: Table<'a>, name: &str) -> Vec<&'a Sym> {
        let keys = self.keys.get_or_init(|| {
            let name = |it: &Sym| table.strings.get(it.st_name as usize..).unwrap_or_default();
            let (low, high) = table.symbols.iter().map(|it| key(name(it))).unzip();
            Keys { low, high }
        });
        let (low, high) = key(name.as_bytes());
        let hits = memchr::memchr_iter(low, &keys.low).filter(|&at| keys.high[at] == high);
        hits.filter_map(|at| table.symbols.get(at)).filter(|it| is_defined(it)).collect()
    }

    /// The entries at any of these link-time addresses, and a few others.
    pub fn near<'a>(&self, table: Table<'a>, addresses: impl Iterator<Item = u64>) -> Vec<&'a Sym> {
        let of_all = || table.symbols.iter().map(|it| bucket(it.st_value)).collect();
        let mut marked = vec![false; 1 << u16::BITS];
        addresses.for_each(|address| marked[usize::from(bucket(address))] = true);
        let mut found = Vec::new();
        for (&bucket, symbol) in self.buckets.get_or_init(of_all).iter().zip(table.symbols) {
            if marked[usize::from(bucket)] && is_defined(symbol) {
                found.push(symbol);
            }
        }
        found
    }
}

/// The entries whose name holds `needle`, and a few others.
pub(super) fn holding<'a>(table: Table<'a>, needle: &Finder) -> Vec<&'a Sym> {
    // A linker may store a name as the tail of another, so a name can start anywhere before a hit.
    const GRAIN: usize = 8;
    let mut marked = vec![false; table.strings.len() / GRAIN + 1];
    for hit in needle.find_iter(table.strings) {
        let start = memchr::memrchr(0, &table.strings[..hit]).map_or(0, |end| end + 1);
        marked[start / GRAIN..=hit / GRAIN].fill(true);
    }
    let is_marked = |it: &&Sym| marked.get(it.st_name as usize / GRAIN) == Some(&true);
    table.symbols.iter().filter(is_marked).filter(|it| is_defined(it)).collect()
}

fn bucket(address: u64) -> u16 {
    (address >> 4) as u16
}

pub(super) fn name_of<'a>(table: Table<'a>, symbol: &Sym) -> &'a [u8] {
    string_at(table.strings, symbol.st_name as usize)
}

/// Hashes the first identifier of the name at the start of `text`.
fn key(text: &[u8]) -> (u8, u8) {
    let identifier = first_identifier(text);
    let byte = |at: usize| u32::from(identifier.get(at).copied().unwrap_or(0));
    let len = identifier.len();
    let sample = byte(0) | byte(len / 2) << 8 | byte(len.wrapping_sub(1)) << 16;
    let [.., high, low] = (sample | (len as u32) << 24).wrapping_mul(0x9e37_79b1).to_le_bytes();
    (low, high)
}

fn first_identifier(text: &[u8]) -> &[u8] {
    let Some(mut rest) = text.strip_prefix(b"_Z") else {
        return &text[..memchr::memchr3(0, b'.', b'@', text).unwrap_or(text.len())];
    };
    while let [b'A'..=b'Z', tail @ ..] = rest {
        rest = tail;
    }
    let mut len = 0usize;
    while let [digit @ b'0'..=b'9', tail @ ..] = rest {
        len = len.wrapping_mul(10).wrapping_add(usize::from(digit - b'0'));
        rest = tail;
    }
    rest.get(..len).unwrap_or_default()
}
