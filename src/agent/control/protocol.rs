//! What a client and the agent say to each other: one request a connection, then replies until one
//! is final. Each is a line of JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use crate::probes::user::{TraceReport, TraceRequest};
use crate::probes::{Detail, HookStatus};
pub use crate::probes::{Latency, Timing};

/// Raised whenever a request changes its meaning. A new request or optional field does not.
pub const VERSION: u32 = 1;
/// The longest request: room for the largest hook table, with every character escaped.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;
/// The options that make the agent open the channel and do nothing else. It then leaves as soon as
/// no client is connected, unless one has sent [`Request::Start`].
pub const STANDBY: &str = "internal=standby";
/// Put before the options, makes the agent print a [`Diagnosis`] and record nothing.
pub const DOCTOR: &str = "internal=doctor,";
/// Put before the options, says that the user typed them as flags of the command.
pub const FLAGS: &str = "internal=flags,";
/// Starts the line of standard output with that diagnosis, a `Result` in JSON.
pub const DIAGNOSIS: &str = "hookspot-diagnosis: ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Starts a session. Gives [`Started`].
    Start(Setup),
    /// Needs a session until the client goes, and starts one if there is none. Gives [`Started`], and
    /// once the client has shut its side for writing, whether the session has ended.
    Stay(Setup),
    /// Switches a probe on until the last client that stays has gone.
    Borrow { probe: String },
    /// Gives a [`Status`].
    Status,
    /// Gives a [`HookList`].
    Hooks,
    /// Switches a probe, a group or a hook.
    Switch { name: String, on: bool },
    /// Writes all that is pending, and gives the recording's path.
    Flush,
    /// Takes a census, and gives its number.
    Snapshot { detail: Option<Detail>, allow_pause: bool },
    /// Gives a [`TraceReport`], early if the client shuts its side for writing.
    Trace(Setup, TraceRequest),
    /// Sends a graph, as [`Reply::Start`] and [`Reply::Bytes`]. It needs no session and starts none.
    /// The client cancels it by shutting its side for writing.
    Graph(Setup, GraphRequest),
    /// Waits up to `millis` for a collection after `after_ms` at which the heap has surged to more bytes
    /// than `above`. Gives its `Occupancy`, or null.
    AwaitSurge { after_ms: u64, above: u64, millis: u16 },
    /// Gives a [`Diagnosis`].
    Doctor(Setup),
    /// Restores everything, and closes the channel.
    Detach,
}

/// Options for an agent that has no session. One that has a session keeps its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// An option string, without `config`.
    pub options: String,
    /// The text of the file that `table` names, which the JVM may not be able to see.
    pub table: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GraphRequest {
    /// Whether it is to have the names and ids that [`naming`](crate::graph::naming) chooses.
    pub names: bool,
    pub allow_pause: bool,
    /// Whether it is to have keyed hashes of the primitive arrays.
    #[serde(default)]
    pub hashes: bool,
    /// Whether it is to have a sample of the keys of maps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keys: bool,
    /// Or one of strings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strings: bool,
    /// Whether it is to show a spike, which may be over before the graph is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_spike: bool,
    /// With more live bytes than this, any other graph too keeps what the program drops meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spike_above: Option<u64>,
    /// Whether [`Reply::Process`] is to come first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tells_process: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// The work goes on. It is sent several times a second.
    Progress {
        stage: String,
        percent: Option<u8>,
    },
    /// A file begins. Any bytes before were of one that was given up.
    Start,
    /// So many bytes of the file follow this line.
    Bytes(u64),
    /// The memory of the whole process, which is known even if no graph follows.
    Process(Box<crate::recording::Process>),
    Done(serde_json::Value),
    Failed(String),
    /// The request needs a session, and there is none.
    NoSession,
    /// There are too many clients.
    Busy,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    protocol: u32,
    request: T,
}

impl Request {
    /// The request as a line.
    pub fn to_line(&self) -> Vec<u8> {
        line(&Envelope { protocol: VERSION, request: self })
    }

    /// Reads a request from a line. It touches nothing else.
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        if line.len() > MAX_REQUEST_BYTES {
            return Err(format!("a request may have {MAX_REQUEST_BYTES} bytes at most"));
        }
        let head: Envelope<serde::de::IgnoredAny> = serde_json::from_slice(line)
            .map_err(|cause| format!("that is no request: {:.200}", cause.to_string()))?;
        let envelope = serde_json::from_slice::<Envelope<Self>>(line).ok();
        envelope.filter(|_| head.protocol == VERSION).map(|it| it.request).ok_or_else(|| {
            let version = env!("CARGO_PKG_VERSION");
            format!("the agent does not know this request; use hookspot {version}, as the JVM does")
        })
    }
}

impl Reply {
    /// The reply as a line.
    pub fn to_line(&self) -> Vec<u8> {
        line(self)
    }
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    /// False if the agent was running already, and took no notice of the options.
    pub fresh: bool,
    /// A line for each probe that did not start.
    pub failures: Vec<String>,
    pub status: Status,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub jvm: Jvm,
    /// The options that differ from their defaults.
    pub options: String,
    /// As the JVM sees it. There is none until a probe has something to record.
    pub recording: Option<String>,
    /// Why the last write failed, if it did.
    pub recording_failure: Option<String>,
    pub last_census: Option<LastCensus>,
    /// Whether a census on demand needs a full GC.
    pub needs_pause: bool,
    /// Whether the options permit one.
    pub allow_pause: bool,
    /// Whether the collector has a concurrent cycle. If not, a request that permits a full GC gets one.
    #[serde(default)]
    pub has_cycles: bool,
    pub probes: Vec<ProbeStatus>,
}

/// The JVM, and the table chosen for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Jvm {
    pub agent_version: String,
    pub jvm_version: String,
    pub release: u32,
    pub collector: String,
    /// The name of the `[[release]]` row.
    pub table: String,
    /// Whether that row says that the table has been run on this release.
    pub tested: bool,
    /// The user's table.
    pub own_table: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LastCensus {
    pub number: u64,
    pub time_ms: u64,
    pub age_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeStatus {
    pub name: String,
    pub on: bool,
    /// Why it is off, if it was meant to be on.
    pub reason: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct HookList {
    pub hooks: Vec<ProbeHook>,
    /// For each row with the action `time`.
    pub timings: Vec<Timing>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeHook {
    pub probe: String,
    #[serde(flatten)]
    pub hook: HookStatus,
}

/// What would work in a JVM.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub jvm: Jvm,
    pub library: String,
    /// The file that local symbols come from.
    pub symbols: Option<String>,
    /// How to get symbols, if there are none.
    pub symbols_advice: Option<String>,
    pub probes: Vec<ProbeDiagnosis>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeDiagnosis {
    pub name: String,
    pub works: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// How many hooks resolve.
    pub hooks: usize,
    /// Why each optional row that is left out does not resolve.
    pub unresolved: Vec<String>,
    /// Whether a census on demand needs a full GC.
    pub needs_pause: bool,
}
