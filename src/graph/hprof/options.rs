use crate::graph::keys::Sampled;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to keep the names and ids that [`naming`](crate::graph::naming) chooses.
    pub names: bool,
    /// Whether to give each primitive array a [`Digest`](crate::graph::Digest).
    pub hashes: bool,
    /// What to keep a sample of.
    pub sampled: Option<Sampled>,
    /// The bytes of memory that the conversion may take.
    pub memory: u64,
}
