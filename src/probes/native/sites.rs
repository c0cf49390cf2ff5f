//! The frames that stacks are made of, each kept once. Any thread may add one, without a lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use crate::probes::pages::{Pages, Zeroable};

const CAPACITY: usize = 1 << 14;
/// How many places are tried for a key.
const TRIES: usize = 32;

pub type SiteId = u16;

pub struct Sites {
    sites: Pages<Site>,
    /// Their names, as [`encode`](crate::probes::allocations::site::encode) writes them.
    text: Pages<AtomicU8>,
    count: AtomicUsize,
    text_used: AtomicUsize,
}

struct Site {
    /// A hash that tells it from all others, or 0.
    key: AtomicU64,
    /// The start and the end of its text, or 0 until the rest has been written.
    text: AtomicU64,
    pc: AtomicUsize,
    rule: AtomicU64,
}

// SAFETY: integers.
unsafe impl Zeroable for Site {}

/// A site without its text.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub key: u64,
    /// For a native frame, its return address and its packed [`Rule`](super::unwind::Rule).
    pub pc: usize,
    pub rule: u64,
}

impl Sites {
    pub fn new(text_bytes: usize) -> Option<Self> {
        let (sites, text) =
            (Pages::<Site>::new(CAPACITY)?, Pages::new(text_bytes.min(u32::MAX as usize))?);
        // As the records do, they become resident at once.
        sites.iter().for_each(|site| site.key.store(0, Relaxed));
        // No text starts at 0.
        Some(Self { sites, text, count: 0.into(), text_used: 1.into() })
    }

    pub fn find(&self, key: u64) -> Option<SiteId> {
        let keys = places(key).map(|id| (id, self.sites[usize::from(id)].key.load(Relaxed)));
        keys.take_while(|it| it.1 != 0).find(|it| it.1 == key).map(|it| it.0)
    }

    /// `write` is called twice, and passes on the pieces of the text. `None` if there is no room.
    pub fn add(&self, frame: Frame, write: impl Fn(&mut dyn FnMut(&[u8]))) -> Option<SiteId> {
        let mut length = 0;
        write(&mut |piece| length += piece.len());
        let reserve = |used: usize| Some(used + length).filter(|&end| end <= self.text.len());
        let start = self.text_used.fetch_update(Relaxed, Relaxed, reserve).ok()?;
        let mut text = self.text[start..start + length].iter();
        write(&mut |piece| {
            piece.iter().zip(&mut text).for_each(|(&byte, to)| to.store(byte, Relaxed))
        });
        for id in places(frame.key) {
            let site = &self.sites[usize::from(id)];
            match site.key.compare_exchange(0, frame.key, Relaxed, Relaxed) {
                Ok(_) => {
                    self.count.fetch_add(1, Relaxed);
                    site.pc.store(frame.pc, Relaxed);
                    site.rule.store(frame.rule, Relaxed);
                    site.text.store((start as u64) << 32 | (start + length) as u64, Release);
                    return Some(id);
                }
                Err(key) if key == frame.key => return Some(id),
                Err(_) => {}
            }
        }
        None
    }

    /// `None` while another thread is adding it.
    pub fn frame(&self, id: SiteId) -> Option<Frame> {
        let site = self.sites.get(usize::from(id)).filter(|it| it.text.load(Acquire) != 0)?;
        let (key, pc) = (site.key.load(Relaxed), site.pc.load(Relaxed));
        Some(Frame { key, pc, rule: site.rule.load(Relaxed) })
    }

    pub fn text(&self, id: SiteId) -> Vec<u8> {
        let ends = self.sites[usize::from(id)].text.load(Acquire);
        let text = &self.text[(ends >> 32) as usize..ends as u32 as usize];
        text.iter().map(|byte| byte.load(Relaxed)).collect()
    }

    /// Adds a site of `old`, unless it is there.
    pub fn adopt(&self, old: &Self, id: SiteId) -> Option<SiteId> {
        let frame = old.frame(id)?;
        self.find(frame.key).or_else(|| self.add(frame, |put| put(&old.text(id))))
    }

    /// The share of its room that is taken. The table is full at a half, since searches grow long then.
    pub fn fullness(&self) -> f64 {
        let text = self.text_used.load(Relaxed) as f64 / self.text.len() as f64;
        text.max(2.0 * self.count.load(Relaxed) as f64 / CAPACITY as f64)
    }

    pub fn empty_like(&self) -> Option<Self> {
        Self::new(self.text.len())
    }
}

fn places(key: u64) -> impl Iterator<Item = SiteId> {
    (0..TRIES).map(move |step| (((key >> 32) as usize + step) % CAPACITY) as SiteId)
}
