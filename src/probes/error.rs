/// Why a probe cannot do what is asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("hook {name}: {cause}")]
    Row { name: String, cause: crate::table::Error },
    #[error("hook {name}: {cause}")]
    Hook { name: String, cause: crate::patch::Error },
    #[error(transparent)]
    Patch(#[from] crate::patch::Error),
    #[error(transparent)]
    Symbol(#[from] crate::symbols::Error),
    #[error(transparent)]
    Vm(#[from] crate::hotspot::Error),
    /// A name that no row has, for any VM.
    #[error("no hook table has a {sort} called {name:?}")]
    UnknownName { sort: &'static str, name: String },
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(super) fn unknown_name(sort: &'static str, name: &str) -> Self {
        Self::UnknownName { sort, name: name.into() }
    }

    /// The error for a row whose action its probe does not have.
    pub fn unknown_action(row: &crate::table::HookRow) -> Self {
        Self::Refused(format!("hook {}: {} has no action {:?}", row.name, row.probe, row.action))
    }
}
