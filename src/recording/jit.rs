//! What the `touched`, `compiles` and `inline-caches` probes record.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A method, written as in `java/util/Hashtable.rehash:()V`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MethodName(pub String);

impl MethodName {
    /// From the JVM's modified UTF-8.
    #[doc(hidden)]
    pub fn from_java(bytes: &[u8]) -> Self {
        Self(simd_cesu8::mutf8::decode_lossy(bytes).into_owned())
    }

    /// Its class with slashes, its name and its signature.
    pub fn parts(&self) -> (&str, &str, &str) {
        let (class, rest) = self.0.split_once('.').unwrap_or(("", &self.0));
        match rest.find(":(") {
            Some(colon) => (class, &rest[..colon], &rest[colon + 1..]),
            None => (class, rest, ""),
        }
    }
}

/// As the compilers print it: `java.util.Hashtable::rehash()V`.
impl fmt::Display for MethodName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (class, name, signature) = self.parts();
        write!(f, "{}::{name}{signature}", class.replace('/', "."))
    }
}

/// The methods that the `touched` probe has seen since its last record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Touched {
    /// How many methods the probe had recorded before these.
    pub earlier: u64,
    /// Each method, and how it was first seen.
    pub methods: Vec<(MethodName, Evidence)>,
    /// When the probe was switched on or off.
    pub switches: Vec<Switch>,
    /// At least this many methods, in all, did not fit within the probe's limit.
    pub dropped: u64,
    /// Whether one of its hooks was switched off or had failed.
    pub partial: bool,
}

/// How a touched method was first seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Evidence {
    /// The VM gave it invocation counters, as it does at the first call.
    Counters,
    /// A compiler looked at it. It may never have run.
    Compiler,
    /// It had counters, a profile or code when the probe was switched on.
    Scan,
}

/// A change in what the `touched` probe can see. Times are milliseconds of VM time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Switch {
    /// On before the first method ran.
    AtStart,
    /// On in a running VM.
    On(u64),
    /// Off.
    Off(u64),
}

/// The events that a probe has gathered since its last record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch<E> {
    /// When VM time was zero, in milliseconds since the Unix epoch.
    pub vm_start_ms: u64,
    /// How many events the probe had before these, dropped ones included.
    pub earlier: u64,
    /// How many more there were, which its buffer had no room for or which it could not read.
    pub dropped: u64,
    /// Whether one of its hooks was switched off or had failed.
    pub partial: bool,
    /// The methods that the events name by index.
    pub methods: Vec<MethodName>,
    /// The events, in the order in which they ended.
    pub events: Vec<E>,
}

/// One compile task. Times are in microseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compile {
    /// The VM time at which it ended.
    pub end_us: u64,
    /// From the request until it was on the queue. Unknown if that was before the probe was on.
    pub wait_us: Option<u64>,
    /// In the queue. Unknown if it was queued before the probe was on.
    pub queue_us: Option<u64>,
    /// In the compiler.
    pub compile_us: u64,
    /// Its compile id.
    pub id: u32,
    /// Its tier, from 1 to 4.
    pub tier: u8,
    /// An index into [`Batch::methods`].
    pub method: u32,
    /// Where an on-stack replacement enters the method.
    pub osr_bci: Option<u32>,
    /// Whether the thread that asked for it waited for it.
    pub blocking: bool,
    /// Whether the method is synchronized.
    pub synchronized: bool,
    /// Whether the method has exception handlers.
    pub has_handlers: bool,
    /// The length of the method's bytecode.
    pub bytes: u32,
    /// The length of the bytecode that was inlined.
    pub inlined_bytes: u32,
    /// The kernel's id of the compiler thread, or 0 for a dropped task.
    pub thread: u32,
    /// What came of it.
    pub outcome: Outcome,
}

/// What came of a compile task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Outcome {
    /// An nmethod, with its sizes if they were seen.
    Compiled(Option<CodeSize>),
    /// The compiler gave up, for this reason if it gave one.
    Failed(Option<String>),
    /// It left the queue without being compiled.
    Dropped,
}

/// The sizes of an nmethod, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeSize {
    /// With its metadata and tables.
    pub total: u32,
    /// Its instructions alone.
    pub instructions: u32,
}

/// A change to one call site in compiled code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    /// The VM time, in microseconds.
    pub time_us: u64,
    /// The address of the call instruction.
    pub site: u64,
    /// Whether the site has one possible callee, and so no inline cache.
    pub direct: bool,
    /// What the site has become.
    pub state: SiteState,
    /// The compiled method that holds the site, as an index into [`Batch::methods`].
    pub caller: u32,
    /// The caller's compile id.
    pub caller_id: u32,
    /// The callee's index into [`Batch::methods`] and the address of its `Method`, unless clean.
    pub callee: Option<(u32, u64)>,
    /// Where the call now leads, or 0 if clean.
    pub entry: u64,
}

/// What a call site does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SiteState {
    /// It asks the VM for its callee.
    Clean,
    /// It calls one method, in the interpreter.
    Interpreter,
    /// It calls one method's compiled code.
    Compiled,
    /// It looks its callee up in a vtable or itable.
    Megamorphic,
}
