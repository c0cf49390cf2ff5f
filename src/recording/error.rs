//! Why a recording cannot be read.

/// Why a recording, or a part of one, cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be opened or read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file is something else.
    #[error("not a hookspot recording")]
    NotARecording,
    /// A later release wrote the file.
    #[error("the recording has format {0}, which this hookspot cannot read; use a newer hookspot")]
    NewerFormat(u32),
    /// The file holds more than the reader accepts.
    #[error("the recording is past a limit: {0}")]
    PastLimit(&'static str),
    /// A record has a good checksum but makes no sense, or changed after the file was opened.
    #[error("a record is malformed, or the file was cut while it was being read")]
    Malformed,
}
