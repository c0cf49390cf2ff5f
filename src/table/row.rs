//! The rows of a hook table. `build.rs` compiles this file too.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer};

/// Declares a row with its own keys, a `name`, and the keys that say when it applies.
macro_rules! row {
    ($(#[$meta:meta])* $row:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        #[non_exhaustive]
        pub struct $row {
            /// What the row is known by. A later table's row replaces the one of the same name.
            pub name: String,
            /// The feature releases that it applies to.
            #[serde(default)]
            pub jdk: Versions,
            /// The collectors that it applies to; none means all.
            #[serde(default, deserialize_with = "one_or_many")]
            pub collector: Vec<Collector>,
            /// The processors that it applies to; none means all.
            #[serde(default, deserialize_with = "one_or_many")]
            pub arch: Vec<Arch>,
            /// The values that boolean VM flags must have. A flag that the VM lacks is false.
            #[serde(default)]
            pub flags: BTreeMap<String, bool>,
            $($body)*
        }

        impl Row for $row {
            fn name(&self) -> &str {
                &self.name
            }

            fn condition(&self) -> Condition<'_> {
                let arch = &self.arch;
                Condition { jdk: self.jdk, collectors: &self.collector, flags: &self.flags, arch }
            }
        }
    };
}

row! {
    /// A function to hook, in one or more vtables, in a dispatch table or at its entry.
    HookRow {
        /// The probe that it belongs to.
        #[serde(default = "user", deserialize_with = "keyword")]
        pub probe: String,
        /// The hooks that are switched together with it.
        #[serde(default)]
        pub group: String,
        #[serde(default)]
        pub(super) kind: Option<Kind>,
        /// The classes whose vtables to patch, or the dispatch tables.
        #[serde(default, deserialize_with = "one_or_many")]
        pub vtable: Vec<String>,
        /// The function. `{vtable}` stands for each class in turn.
        #[serde(default)]
        pub function: String,
        /// Which argument the action looks at, counting `this` as 0.
        #[serde(default)]
        pub argument: usize,
        /// How many words of arguments the function takes on the stack.
        #[serde(default)]
        pub stack_arguments: usize,
        /// What the hook does.
        #[serde(default = "count", deserialize_with = "keyword")]
        pub action: String,
        /// Whether the probe is refused if this does not resolve.
        #[serde(default = "yes")]
        pub required: bool,
        /// `false` takes away an earlier table's row of this name.
        #[serde(default = "yes")]
        pub enabled: bool,
    }
}

row! {
    /// A function or variable that a probe calls or reads.
    SymbolRow {
        /// Its mangled or readable name.
        pub symbol: String,
    }
}

row! {
    /// A private offset, constant or string of the VM.
    ValueRow {
        /// The value.
        pub value: Value,
    }
}

row! {
    /// Switches the group `name` for the duration of a collection, and back afterwards.
    ToggleRow {
        /// The kind of collection.
        pub during: Collection,
        /// Whether the group is patched in during it. At other times it is the opposite.
        pub armed: bool,
    }
}

row! {
    /// Says that the table covers these releases. Any other is refused.
    ReleaseRow {
        /// Whether the rows have been run on them.
        #[serde(default)]
        pub tested: bool,
    }
}

impl HookRow {
    /// How the function is hooked: as the row says, or else by whether it names a vtable.
    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or(if self.vtable.is_empty() { Kind::Detour } else { Kind::Vtable })
    }
}

pub(super) trait Row {
    fn name(&self) -> &str;
    fn condition(&self) -> Condition<'_>;
}

/// When a row applies.
pub(super) struct Condition<'a> {
    pub jdk: Versions,
    pub collectors: &'a [Collector],
    pub flags: &'a BTreeMap<String, bool>,
    pub arch: &'a [Arch],
}

impl Condition<'_> {
    /// Whether some VM meets both conditions.
    pub fn overlaps(&self, other: &Condition) -> bool {
        fn share_one<T: PartialEq>(ours: &[T], theirs: &[T]) -> bool {
            ours.is_empty() || theirs.is_empty() || ours.iter().any(|it| theirs.contains(it))
        }
        let flags = self.flags.iter().all(|(flag, on)| other.flags.get(flag) != Some(&!on));
        self.jdk.first.max(other.jdk.first) <= self.jdk.last.min(other.jdk.last)
            && share_one(self.collectors, other.collectors)
            && share_one(self.arch, other.arch)
            && flags
    }
}

/// Declares an enum that is written as one of a few words, in any letter case.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal $(| $other:literal)*,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text = String::deserialize(input)?;
                $(if [$word $(, $other)*].iter().any(|word| text.trim().eq_ignore_ascii_case(word)) {
                    return Ok(Self::$variant);
                })*
                Err(de::Error::unknown_variant(&text, &[$($word),*]))
            }
        }
    };
}

words! {
    /// How a function is hooked.
    Kind {
        /// In its slot of a vtable.
        Vtable = "vtable",
        /// In every entry of a writable array of function pointers.
        Dispatch = "dispatch",
        /// At its first instructions.
        Detour = "detour",
    }
}

words! {
    /// One of HotSpot's garbage collectors.
    Collector {
        /// Garbage First.
        G1 = "G1",
        /// Serial.
        Serial = "Serial",
        /// Parallel.
        Parallel = "Parallel",
        /// Concurrent Mark Sweep.
        Cms = "CMS",
        /// The Z collector.
        Z = "ZGC",
        /// Shenandoah.
        Shenandoah = "Shenandoah",
        /// The collector that never collects.
        Epsilon = "Epsilon",
    }
}

words! {
    /// A processor architecture.
    Arch {
        /// Also written `x86_64` or `amd64`.
        X86_64 = "x86-64" | "x86_64" | "amd64",
        /// Also written `arm64`.
        Aarch64 = "aarch64" | "arm64",
    }
}

words! {
    /// A kind of collection that hooks are switched for.
    Collection {
        /// A stop-the-world collection of the whole heap.
        FullGc = "full-gc",
        /// A concurrent cycle, from the pause that starts it.
        ConcurrentCycle = "concurrent-cycle",
        /// Either of them.
        Any = "any",
    }
}

impl Collection {
    pub(crate) fn covers(self, other: Self) -> bool {
        self == other || self == Self::Any
    }
}

/// The value of a [`ValueRow`].
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(untagged, expecting = "expected an integer or a string")]
#[non_exhaustive]
pub enum Value {
    /// An offset or constant.
    Integer(i64),
    /// A string.
    Text(String),
}

/// A range of feature releases, written `17`, `"8-11"` or `"21+"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versions {
    first: u32,
    last: u32,
}

impl Versions {
    /// Whether `release` is in the range.
    pub fn contains(self, release: u32) -> bool {
        (self.first..=self.last).contains(&release)
    }
}

impl Default for Versions {
    fn default() -> Self {
        Self { first: 0, last: u32::MAX }
    }
}

impl FromStr for Versions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.trim().parse::<u32>().ok();
        let (first, last) = match (text.trim().strip_suffix('+'), text.split_once('-')) {
            (Some(first), _) => (number(first), Some(u32::MAX)),
            (_, Some((first, last))) => (number(first), number(last)),
            _ => (number(text), number(text)),
        };
        match (first, last) {
            (Some(first), Some(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!("{text:?} is no range of releases; write 17, \"8-11\" or \"21+\"")),
        }
    }
}

impl<'de> Deserialize<'de> for Versions {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(input)? {
            Value::Integer(release) => release.to_string(),
            Value::Text(text) => text,
        };
        text.parse().map_err(de::Error::custom)
    }
}

fn one_or_many<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    #[derive(serde::Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Texts {
        One(String),
        Many(Vec<String>),
    }
    let texts = match Texts::deserialize(input)? {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    };
    texts.into_iter().map(|text| T::deserialize(de::value::StringDeserializer::new(text))).collect()
}

fn keyword<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(String::deserialize(input)?.trim().to_ascii_lowercase())
}

fn user() -> String {
    "user".into()
}

fn count() -> String {
    "count".into()
}

fn yes() -> bool {
    true
}
