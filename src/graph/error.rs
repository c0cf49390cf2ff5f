//! Why a graph cannot be read.

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a hookspot graph")]
    NotAGraph,
    #[error("the graph has format {0}, which this hookspot cannot read; use a newer hookspot")]
    NewerFormat(u32),
    #[error("the graph is cut short: it was not written or copied to its end")]
    CutShort,
    #[error("the graph is damaged at byte {0}")]
    Damaged(u64),
    /// The checksums are good, but what they cover makes no sense.
    #[error("the graph is malformed: {0}")]
    Malformed(&'static str),
    #[error("the graph is past a limit: {0}")]
    PastLimit(&'static str),
}
