/// Why the VM cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Symbol(#[from] crate::symbols::Error),
    #[error("this JVM does not describe {0}")]
    Undescribed(String),
    #[error("{0}")]
    Unsupported(String),
}
