//! A session between `Agent_OnLoad` and the VM's being up.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::faults::catch;
use super::session::Session;
use super::{Result, threads};

/// Just after it has loaded its agents, the VM starts its collector's threads and waits for each to
/// run. Where processors are few, they would first have to wait for a thread of ours. Lowering that
/// thread's priority needs a system call for which a seccomp filter may kill the process. The time
/// is the one that did best over JDK 17, 21 and 25.
const HEAD_START: Duration = Duration::from_millis(9);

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
        let work = move || {
            std::thread::sleep(HEAD_START);
            drop(pending.session().map(|session| session.look_ahead()));
        };
        let _ = threads::spawn("hookspot-start", work);
    }
}
