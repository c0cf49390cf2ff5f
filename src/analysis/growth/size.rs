//! How much a part of the heap has.

use std::ops::{Add, Sub};

use crate::analysis::trend::Ages;

/// About the least that a thread and a class take outside the heap. With these, a leak of either
/// is noticed while its objects are still few.
const THREAD_BYTES: i64 = 8 << 10;
const CLASS_BYTES: i64 = 512;

/// An amount, or the difference of two.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub bytes: i64,
    pub objects: i64,
    /// What is kept outside the heap, and what a graph without native blocks would show of that.
    pub native_bytes: i64,
    pub buffer_bytes: i64,
    /// Live threads.
    pub threads: i64,
    pub classes: i64,
    pub ages: Ages,
}

/// A size for each graph, but for those in which it is not known.
pub type Sizes = Vec<Option<Size>>;

pub fn subtract(whole: &mut Sizes, part: &Sizes) {
    for (whole, part) in whole.iter_mut().zip(part) {
        *whole = whole.zip(*part).map(|(whole, part)| whole - part);
    }
}

/// From the first size to the last.
pub fn gain(sizes: &[Option<Size>]) -> Size {
    let mut known = sizes.iter().flatten().copied();
    let first = known.next().unwrap_or_default();
    known.last().unwrap_or(first) - first
}

impl Size {
    /// The one number by which growth is judged.
    pub fn weight(self) -> i64 {
        self.bytes + self.native_bytes + THREAD_BYTES * self.threads + CLASS_BYTES * self.classes
    }

    fn combine(self, other: Self, sign: i64) -> Self {
        Self {
            bytes: self.bytes + sign * other.bytes,
            objects: self.objects + sign * other.objects,
            native_bytes: self.native_bytes + sign * other.native_bytes,
            buffer_bytes: self.buffer_bytes + sign * other.buffer_bytes,
            threads: self.threads + sign * other.threads,
            classes: self.classes + sign * other.classes,
            ages: if sign > 0 { self.ages + other.ages } else { self.ages - other.ages },
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, 1)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, -1)
    }
}
