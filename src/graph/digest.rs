//! What a graph may tell of the contents of a primitive array: a keyed hash, and how much is unused.

use std::hash::Hasher;
use std::io;

use siphasher::sip::SipHasher13;

use super::error::Error;
use super::layout::{at_distance, distance};
use super::model::Id;
use super::objects::number;
use crate::recording::varint::{self, Input};

/// The zeros of a smaller array are not counted, since their number would say much of its contents.
const LEAST_COUNTED_BYTES: u64 = 64;
/// An array is sparse if no more than one of so many words has anything in it.
const SPARSE: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Digest {
    pub object: Id,
    /// The same for arrays of one graph that have the same bytes.
    pub hash: u64,
    /// How many elements are zero in a sparse array, or at the end of one that is half empty; else 0.
    pub unused: u32,
}

impl Digest {
    /// The least that one takes in a file.
    pub(super) const LEAST_BYTES: usize = 10;

    /// `last` is the object of the digest before it in the frame, or 0.
    #[inline]
    pub(super) fn encode(self, last: Id, payload: &mut Vec<u8>) {
        varint::put(payload, distance(last, self.object));
        varint::put(payload, self.unused.into());
        payload.extend_from_slice(&self.hash.to_le_bytes());
    }

    pub(super) fn decode_all(payload: &[u8], mut visit: impl FnMut(Self)) -> Result<(), Error> {
        let (mut input, mut object) = (Input(payload), 0);
        while !input.is_empty() {
            object = at_distance(object, number(&mut input)?);
            let unused = number(&mut input)? as u32;
            let split = input.0.split_first_chunk();
            let (&hash, rest) = split.ok_or(Error::Malformed("a frame ends inside a record"))?;
            input.0 = rest;
            visit(Self { object, hash: u64::from_le_bytes(hash), unused });
        }
        Ok(())
    }
}

/// The secret of one graph's hashes. It is never written, so no guess can be tested against them.
pub struct HashKey([u8; 16]);

impl HashKey {
    pub fn random() -> io::Result<Self> {
        let mut key = [0u8; 16];
        // SAFETY: the kernel writes no more than that length. Older C libraries lack the function.
        match unsafe { libc::syscall(libc::SYS_getrandom, key.as_mut_ptr(), key.len(), 0) } {
            16 => Ok(Self(key)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// For an array of `length` elements, of 1, 2, 4 or 8 bytes each.
    #[inline]
    pub fn digester(&self, length: u32, element: u32) -> Digester {
        let (hasher, length, element) =
            (SipHasher13::new_with_key(&self.0), length.into(), element);
        Digester { hasher, length, element, words: 0, used_words: 0, used: 0, last: (0, 0) }
    }
}

/// Takes the bytes of one array in pieces. Only the last may have a length that is no multiple of 8.
pub struct Digester {
    hasher: SipHasher13,
    length: u64,
    element: u32,
    words: u64,
    /// The words that are not zero, and such elements while the array may still be sparse.
    used_words: u64,
    used: u64,
    /// The index and the value of the last such word.
    last: (u64, u64),
}

impl Digester {
    #[inline]
    pub fn update(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        if self.bytes() >= LEAST_COUNTED_BYTES {
            self.count(bytes);
        }
    }

    fn bytes(&self) -> u64 {
        self.length * u64::from(self.element)
    }

    fn count(&mut self, bytes: &[u8]) {
        // All but the highest bit of each element.
        let low: u64 = match self.element {
            1 => 0x7f7f_7f7f_7f7f_7f7f,
            2 => 0x7fff_7fff_7fff_7fff,
            4 => 0x7fff_ffff_7fff_ffff,
            _ => 0x7fff_ffff_ffff_ffff,
        };
        let most_if_sparse = self.bytes().div_ceil(8) / SPARSE;
        let mut add = |word: u64| {
            if word != 0 {
                (self.used_words, self.last) = (self.used_words + 1, (self.words, word));
                if self.used_words <= most_if_sparse {
                    self.used += u64::from(((((word & low) + low) | word) & !low).count_ones());
                }
            }
            self.words += 1;
        };
        let (words, rest) = bytes.as_chunks();
        for &word in words {
            add(u64::from_le_bytes(word));
        }
        if !rest.is_empty() {
            add(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    #[inline]
    pub fn finish(self, object: Id) -> Digest {
        let unused = if self.bytes() < LEAST_COUNTED_BYTES { 0 } else { self.unused() as u32 };
        Digest { object, hash: self.hasher.finish(), unused }
    }

    fn unused(&self) -> u64 {
        let (index, word) = self.last;
        let end = 8 * index + 8 - u64::from(word.leading_zeros() / 8);
        let tail = self.length - end.div_ceil(self.element.into());
        if self.used_words <= (index + 1) / SPARSE {
            self.length - self.used
        } else if 2 * tail >= self.length {
            tail
        } else {
            0
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn digest(key: &HashKey, bytes: &[u8], element: usize, piece: usize) -> Digest {
        let mut digester = key.digester((bytes.len() / element) as u32, element as u32);
        bytes.chunks(8 * piece).for_each(|piece| digester.update(piece));
        digester.finish(7)
    }

    /// The rule, one element at a time.
    fn unused(bytes: &[u8], element: usize) -> usize {
        let is_zero = |it: &&[u8]| it.iter().all(|&byte| byte == 0);
        let tail = bytes.chunks(element).rev().take_while(is_zero).count();
        let words = bytes[..bytes.len() - tail * element].chunks(8);
        match () {
            _ if bytes.len() < 64 => 0,
            _ if 4 * words.clone().filter(|it| !is_zero(it)).count() <= words.len() => {
                bytes.chunks(element).filter(is_zero).count()
            }
            _ if 2 * tail * element >= bytes.len() => tail,
            _ => 0,
        }
    }

    #[test]
    fn another_key_gives_another_hash() {
        let [a, b] = [(); 2].map(|()| digest(&HashKey::random().unwrap(), b"secret", 1, 1).hash);
        assert_ne!(a, b);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(27), ..ProptestConfig::default() })]

        #[test]
        fn pieces_do_not_matter_and_zeros_are_counted(
            (length, shift, piece) in (0..300usize, 0..4u32, 1..20usize),
            (reach, set) in (1..2400usize, prop::collection::vec((0..2400usize, 1..=255u8), 0..40)),
        ) {
            let (key, element) = (HashKey([3; 16]), 1 << shift);
            let mut bytes = vec![0; length * element];
            for (at, byte) in set {
                bytes.get_mut(at % reach).into_iter().for_each(|it| *it = byte);
            }
            let (whole, mut payload) = (digest(&key, &bytes, element, 1000), Vec::new());
            prop_assert_eq!(digest(&key, &bytes, element, piece), whole);
            prop_assert_eq!(whole.unused as usize, unused(&bytes, element));
            bytes.extend(vec![0; element]);
            prop_assert_ne!({ digest(&key, &bytes, element, piece).hash }, { whole.hash });

            whole.encode(0, &mut payload);
            let mut read = Vec::new();
            Digest::decode_all(&payload, |it| read.push(it)).unwrap();
            prop_assert_eq!(read, [whole]);
            prop_assert!(Digest::decode_all(&payload[..payload.len() - 1], drop).is_err());
        }
    }
}
