//! Why the heap cannot be walked.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the C library is musl, and only glibc's malloc can be read")]
    Musl,
    /// With the file name of the library that defines `malloc`.
    #[error("malloc is that of {0}, and only glibc's can be read")]
    OtherAllocator(String),
    /// With glibc's version.
    #[error("the malloc of glibc {0} has a layout that is not known")]
    UnknownLayout(String),
    #[error("the process may not read its own memory, /proc/self/maps or /proc/self/pagemap")]
    Unreadable,
}
