//! Sampled keys with what they stand for, and the estimate for any set of them.

use super::answer::KeyPattern;

#[derive(Clone, Copy)]
pub struct Weighted<'a> {
    pub text: &'a str,
    pub entries: f64,
    pub bytes: f64,
    /// What it adds to the variance of a sum of bytes. That is 0 if it stands only for itself.
    pub variance: f64,
}

/// Sums over some keys.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub keys: usize,
    pub entries: f64,
    pub bytes: f64,
    /// The part of `bytes` of the keys that stand for others too.
    estimated_bytes: f64,
    variance: f64,
}

impl Sum {
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a Weighted<'a>>) -> Self {
        keys.into_iter().fold(Self::default(), |sum, key| Self {
            keys: sum.keys + 1,
            entries: sum.entries + key.entries,
            bytes: sum.bytes + key.bytes,
            estimated_bytes: sum.estimated_bytes + if key.variance > 0.0 { key.bytes } else { 0.0 },
            variance: sum.variance + key.variance,
        })
    }

    /// Two standard errors, as of a ratio estimator, since the bytes of the `whole` are known.
    pub fn margin(self, whole: Self) -> f64 {
        let share = self.estimated_bytes / whole.estimated_bytes.max(1.0);
        let others = (whole.variance - self.variance).max(0.0);
        2.0 * (self.variance * (1.0 - share).powi(2) + others * share.powi(2)).sqrt()
    }

    pub fn pattern(self, pattern: String, whole: Self, parts: Vec<KeyPattern>) -> KeyPattern {
        let [entries, bytes, margin_bytes] =
            [self.entries, self.bytes, self.margin(whole)].map(|it| it.round() as u64);
        KeyPattern { pattern, entries, bytes, margin_bytes, parts }
    }
}
