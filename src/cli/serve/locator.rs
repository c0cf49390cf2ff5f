//! Asks an agent for its recording in the background, so that one frozen JVM fails no scrape.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::cli::target::Target;

#[derive(Default)]
pub struct Locator {
    pending: Option<Receiver<Result<PathBuf>>>,
    last: Option<PathBuf>,
}

impl Locator {
    /// Asks, unless the last question is still open.
    pub fn ask(&mut self, target: &Target) {
        self.pending.get_or_insert_with(|| {
            let ((sender, receiver), target) = (mpsc::channel(), target.clone());
            // If no thread can be had, the sender is dropped, which `answer` notices.
            let _ = std::thread::Builder::new().spawn(move || sender.send(target.path()));
            receiver
        });
    }

    /// The answer or, if there is none by the deadline, the one before.
    pub fn answer(&mut self, deadline: Instant) -> Result<PathBuf> {
        if let Some(pending) = self.pending.take() {
            match pending.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(answer) => self.last = Some(answer.inspect_err(|_| self.last = None)?),
                Err(RecvTimeoutError::Timeout) => self.pending = Some(pending),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        self.last.clone().context("its agent has not answered yet")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_answer_is_used_when_it_comes() {
        let (sender, receiver) = mpsc::channel();
        let mut locator = Locator { pending: Some(receiver), last: Some("old".into()) };
        assert_eq!(locator.answer(Instant::now()).unwrap(), PathBuf::from("old"));
        locator.ask(&Target::File("asked twice".into()));
        sender.send(Ok("new".into())).unwrap();
        assert_eq!(locator.answer(Instant::now()).unwrap(), PathBuf::from("new"));
    }
}
