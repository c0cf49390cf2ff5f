//! What the `barriers` probe records.

use serde::{Deserialize, Serialize};

/// A reading of the counts of G1's post-write barrier. There is one a second while they change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Barriers {
    /// When it was taken, in milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// How long the probe had been counting by then, without its pauses.
    pub counted_ms: u64,
    /// Whether the probe was paused.
    pub paused: bool,
    /// Why the counts may be too low.
    pub inexact: Option<String>,
    /// The counts since the JVM started.
    pub counts: BarrierCounts,
    /// Whether the barrier cannot tell young regions from old ones, as from JDK 26. Then
    /// [some counters](Self::is_counted) have no meaning.
    pub lacks_young_cards: bool,
}

const NO_CARDS: &str = "this JDK's barrier does not tell young regions from old ones";

impl Barriers {
    /// The counters that need a card to say whether its region is young.
    pub(crate) const FROM_CARDS: [&str; 4] = [
        "young_ref_writes",
        "young_cross_region_ref_writes",
        "old_cross_region_ref_writes",
        "old_dirty_cross_ref_writes",
    ];

    /// Reads the first layout, in which `inexact` began with `NO_CARDS` in place of the last field.
    pub(super) fn from_first_layout(payload: &[u8]) -> postcard::Result<Self> {
        let (time_ms, counted_ms, paused, why, counts): (_, _, _, Option<&str>, _) =
            postcard::from_bytes(payload)?;
        let rest = why.and_then(|why| why.strip_prefix(NO_CARDS));
        let inexact = rest.map_or(why, |rest| rest.strip_prefix("; ")).map(Into::into);
        Ok(Self { time_ms, counted_ms, paused, inexact, counts, lacks_young_cards: rest.is_some() })
    }

    /// Why some counters have no meaning on this JVM, if that is so.
    pub fn why_uncounted(&self) -> Option<&'static str> {
        self.lacks_young_cards.then_some(NO_CARDS)
    }

    /// Whether the counter of that name has a meaning on this JVM. One that has none stays 0.
    pub fn is_counted(&self, name: &str) -> bool {
        !self.lacks_young_cards || !Self::FROM_CARDS.contains(&name)
    }
}

macro_rules! counts {
    ($(#[doc = $meaning:literal] $name:ident,)*) => {
        /// How often G1's post-write barrier saw each kind of store.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct BarrierCounts {
            $(#[doc = $meaning] pub $name: u64,)*
        }

        impl BarrierCounts {
            /// What each counter counts, in the order of [`named`](Self::named).
            #[doc(hidden)]
            pub const MEANINGS: [&'static str; 7] = [$($meaning.trim_ascii()),*];

            /// Each count, with the name of its field.
            pub fn named(&self) -> [(&'static str, u64); 7] {
                [$((stringify!($name), self.$name)),*]
            }

            /// What has been counted since an earlier reading.
            pub fn since(&self, earlier: &Self) -> Self {
                Self { $($name: self.$name.saturating_sub(earlier.$name)),* }
            }
        }
    };
}

counts! {
    /// Post-write barriers on reference stores.
    total_write_barriers,
    /// Stores into a young region.
    young_ref_writes,
    /// Stores whose destination and value are not in the same region.
    cross_region_ref_writes,
    /// Cross-region stores into a young region.
    young_cross_region_ref_writes,
    /// Cross-region stores into a region that is not young.
    old_cross_region_ref_writes,
    /// Cross-region stores into a card that was already dirty.
    old_dirty_cross_ref_writes,
    /// Elements covered by bulk barriers on reference arrays.
    ref_array_writes,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_layout_has_both_reasons_in_one_text() {
        let read = |why: Option<&str>| {
            let stored = postcard::to_stdvec(&(1u64, 2u64, false, why, [3u64; 7])).unwrap();
            let reading = Barriers::from_first_layout(&stored).unwrap();
            (reading.lacks_young_cards, reading.inexact)
        };
        assert_eq!(read(None), (false, None));
        assert_eq!(read(Some("why")), (false, Some("why".into())));
        assert_eq!(read(Some(&format!("{NO_CARDS}; why"))), (true, Some("why".into())));
    }
}
