//! A session between `Agent_OnLoad` and the VM's being up.

use std::sync::{Arc, LazyLock};

use super::faults::catch;
use super::session::Session;
use super::{Result, threads};

type Make = Box<dyn FnOnce() -> Result<Arc<Session>> + Send>;

/// The first thread to ask for it makes it.
#[derive(Clone)]
pub struct Pending {
    session: Arc<LazyLock<Result<Arc<Session>>, Make>>,
    pub is_strict: bool,
}

impl Pending {
    pub fn new(
        is_strict: bool,
        make: impl FnOnce() -> Result<Arc<Session>> + Send + 'static,
    ) -> Self {
        Self { session: Arc::new(LazyLock::new(Box::new(|| catch(make).flatten()))), is_strict }
    }

    pub fn session(&self) -> Result<Arc<Session>> {
        (**self.session).clone()
    }

    /// Has another thread do what it can while the VM boots. Without that, the start only takes longer.
    pub fn get_ahead(&self) {
        let pending = self.clone();
        let work = move || drop(pending.session().map(|session| session.look_ahead()));
        let _ = threads::spawn("hookspot-start", work);
    }
}
