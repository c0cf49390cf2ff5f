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
    /// Why the counts, or [some of them](Self::is_counted), may be too low.
    pub inexact: Option<String>,
    /// The counts since the JVM started.
    pub counts: BarrierCounts,
}

/// How `inexact` starts from JDK 26. It is part of the format: readers know it by its text.
const NO_CARDS: &str = "this JDK's barrier does not tell young regions from old ones";
const AND: &str = "; ";

impl Barriers {
    /// The counters that need a card to say whether its region is young.
    pub(crate) const FROM_CARDS: [&str; 4] = [
        "young_ref_writes",
        "young_cross_region_ref_writes",
        "old_cross_region_ref_writes",
        "old_dirty_cross_ref_writes",
    ];

    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(crate) fn why_inexact(reads_cards: bool, doubt: Option<&str>) -> Option<String> {
        let reasons = Vec::from_iter((!reads_cards).then_some(NO_CARDS).into_iter().chain(doubt));
        (!reasons.is_empty()).then(|| reasons.join(AND))
    }

    /// Why some counters have no meaning on this JVM, if that is so.
    pub fn why_uncounted(&self) -> Option<&'static str> {
        self.inexact.as_ref()?.starts_with(NO_CARDS).then_some(NO_CARDS)
    }

    /// Whether the counter of that name has a meaning on this JVM. One that has none stays 0.
    pub fn is_counted(&self, name: &str) -> bool {
        self.why_uncounted().is_none() || !Self::FROM_CARDS.contains(&name)
    }

    /// Why the counters that have a meaning may be too low.
    pub fn doubt(&self) -> Option<&str> {
        let why = self.inexact.as_deref()?;
        why.strip_prefix(NO_CARDS).map_or(Some(why), |rest| rest.strip_prefix(AND))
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
