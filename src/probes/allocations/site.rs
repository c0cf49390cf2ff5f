//! One frame of a sample's stack: a method and those inlined into it, the innermost first.
//!
//! A class may be unloaded at any time, so the names are copied as the sample is taken. That keeps
//! safepoints out, so they are only copied, and become text when a graph is written.

use crate::graph::Location;
use crate::hotspot::Call;

#[derive(Default)]
pub struct StackSite {
    bytes: Box<[u8]>,
}

impl StackSite {
    pub fn new<'a>(calls: impl Iterator<Item = Call<'a>>) -> Self {
        let mut bytes = Vec::with_capacity(512);
        encode(calls, |piece| bytes.extend_from_slice(piece));
        Self { bytes: bytes[..].into() }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn locations(&self) -> impl Iterator<Item = Location> {
        decode(&self.bytes)
    }
}

/// Passes on each call's line, class, method and file. Modified UTF-8 has no zero, so one ends each name.
pub fn encode<'a>(calls: impl Iterator<Item = Call<'a>>, mut put: impl FnMut(&[u8])) {
    for Call { class, method, file, line } in calls {
        put(&line.to_ne_bytes());
        for name in [class, method, file] {
            put(name);
            put(&[0]);
        }
    }
}

pub fn decode(mut rest: &[u8]) -> impl Iterator<Item = Location> {
    std::iter::from_fn(move || {
        let (line, names) = rest.split_first_chunk()?;
        let mut names = names.splitn(4, |&byte| byte == 0);
        let mut text = || names.next().map(simd_cesu8::mutf8::decode_lossy);
        // The VM writes the suffix of a hidden class with a plus.
        let class = text()?.replace('/', ".").replace("+0x", "/0x");
        let (method, file) = (text()?.into(), text()?.into());
        rest = names.next()?;
        Some(Location { class, method, file, line: u32::from_ne_bytes(*line) })
    })
}
