use std::io;
use std::path::PathBuf;

use super::parse::ParseError;
use crate::symbols;

/// Why a table cannot be read, or a row cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read as text.
    #[error("cannot read the table {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file has a mistake.
    #[error(transparent)]
    Parse(#[from] ParseError),
    /// A name does not resolve to one symbol.
    #[error(transparent)]
    Symbol(#[from] symbols::Error),
    /// A vtable does not hold the function exactly once.
    #[error("{vtable} has {found} slots for {function}, not one")]
    Slot {
        /// The vtable's class.
        vtable: String,
        /// The function.
        function: String,
        /// How many slots hold it.
        found: usize,
    },
}
