#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether to keep the short strings in fields whose names end in `name`.
    pub names: bool,
    /// Whether to give each primitive array a [`Digest`](crate::graph::Digest).
    pub hashes: bool,
    /// The bytes of memory that the conversion may take.
    pub memory: u64,
}
