#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a heap dump of HotSpot: {0}")]
    Foreign(&'static str),
    #[error("the heap dump is damaged near byte {0}: {1}")]
    Damaged(u64, &'static str),
    #[error("the heap dump is malformed: {0}")]
    Malformed(&'static str),
    /// One that ends later is converted, with a note.
    #[error("the heap dump ends before its first object")]
    CutShort,
    #[error("the heap dump is past a limit: {0}")]
    PastLimit(&'static str),
    #[error("the heap dump needs more memory than can be spared")]
    OutOfMemory,
    #[error("cannot write the graph: {0}")]
    Write(std::io::Error),
}
