use std::io;
use std::path::PathBuf;

/// Why an image could not be opened, or a name not resolved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No shared object of this file name is mapped in this process.
    #[error("{0} is not loaded in this process")]
    NotLoaded(String),
    /// A file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is damaged, or is not a 64-bit ELF file for this processor.
    #[error("{} is not a usable {} ELF file: {reason}", path.display(), crate::arch::NAME)]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The file no longer holds what was loaded from it.
    #[error("{} was replaced or deleted after it was loaded; restart the process", .0.display())]
    Replaced(PathBuf),
    /// The library is stripped, no separate symbols were found, and the name is not exported.
    #[error("{} is stripped and has no separate symbols; install its debug symbols", .0.display())]
    NoSymbols(PathBuf),
    /// Nothing shows that a file of separate symbols belongs to this build of the library.
    #[error("the symbols in {} do not match this build of {}", symbols.display(), library.display())]
    WrongBuild {
        /// The library.
        library: PathBuf,
        /// The file that was refused.
        symbols: PathBuf,
    },
    /// No symbol has this name.
    #[error("no symbol matches `{0}`")]
    NotFound(String),
    /// Symbols at several addresses have this name.
    #[error("`{name}` matches {} symbols, such as `{}`", candidates.len(), candidates[..candidates.len().min(3)].join("`, `"))]
    Ambiguous {
        /// The name that was asked for.
        name: String,
        /// The readable names that match it.
        candidates: Vec<String>,
    },
}
