//! The set of touched methods, and what it may lack.

use std::collections::BTreeMap;

use crate::recording::{Entry, Error, Evidence, MethodName, Recording, Switch, Tag};

#[derive(Default)]
pub struct TouchedSet {
    pub methods: BTreeMap<MethodName, Evidence>,
    /// At least this many more did not fit.
    pub dropped: u64,
    /// What it may lack, in words for the user. None means that the probe saw the whole run.
    pub notes: Vec<String>,
}

impl TouchedSet {
    pub fn read(recording: &Recording) -> Result<Self, Error> {
        let (mut set, mut switches, mut partial) = (Self::default(), Vec::new(), false);
        let (mut expected, mut has_gap) = (0, recording.dropped(Tag::Touched) > 0);
        for entry in recording.entries(Tag::Touched) {
            let Entry::Touched(record) = entry? else { return Err(Error::Malformed) };
            has_gap |= record.earlier > expected;
            expected = record.earlier.saturating_add(record.methods.len() as u64);
            for (method, evidence) in record.methods {
                set.methods.entry(method).or_insert(evidence);
            }
            switches.extend(record.switches);
            set.dropped = set.dropped.max(record.dropped);
            partial |= record.partial;
        }
        let seconds = |ms: u64| format!("{:.1} s", ms as f64 / 1000.0);
        let last_on = switches.iter().rev().find_map(|switch| match switch {
            Switch::On(ms) => Some(*ms),
            _ => None,
        });
        let notes = [
            last_on.map(|ms| {
                format!(
                    "the probe was switched on {} after the JVM started, and took the methods that \
                     had counters then; it may have missed methods of classes unloaded while it was \
                     off, and methods that ran only as part of compiled code",
                    seconds(ms)
                )
            }),
            match switches.last() {
                Some(&Switch::Off(ms)) => Some(format!(
                    "the probe was switched off {} after the JVM started; methods first used since \
                     are missing",
                    seconds(ms)
                )),
                _ => None,
            },
            (set.dropped > 0).then(|| {
                format!("at least {} methods were dropped: the probe reached its limit", set.dropped)
            }),
            partial.then(|| "a hook was off for a time, so methods may be missing".into()),
            (has_gap || !recording.warnings().is_empty())
                .then(|| "part of the recording is lost, so methods may be missing".into()),
        ];
        set.notes = notes.into_iter().flatten().collect();
        Ok(set)
    }
}
