//! Every probe, with its state. A probe that fails or panics is turned off, and the rest go on.

use std::sync::Arc;

use super::faults::{self, attempt, catch};
use super::{Result, advice, reserve};
use crate::probes::heap::{self, CensusTaker, Errors};
use crate::probes::kinds::KINDS;
use crate::probes::{Context, Kind, Probe, user};
use crate::recording::Entry;

const NO_MEMORY: &str = "the process ran out of native memory; `hookspot enable` tries again";

/// One kind of probe.
pub struct Member {
    pub kind: &'static Kind,
    /// Present from the first time that it is enabled until it fails.
    pub probe: Option<Box<dyn Probe>>,
    pub on: bool,
    /// Why it is off, if it was meant to be on.
    pub failure: Option<String>,
}

pub struct Roster {
    pub members: Vec<Member>,
    /// What probes had gathered when they were removed.
    leftovers: Vec<Entry>,
    /// Whether a member is away, with an empty one in its place.
    is_lending: bool,
}

impl Roster {
    /// `with_user` adds the probe for a user's own rows.
    pub fn new(with_user: bool) -> Self {
        let kinds = KINDS.iter().chain(with_user.then_some(&user::KIND));
        Self { members: kinds.map(Member::new).collect(), leftovers: Vec::new(), is_lending: false }
    }

    pub fn find(&mut self, name: &str) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.kind.name == name)
    }

    /// Gives a member away until [`take_back`](Self::take_back), one at a time.
    pub fn lend(&mut self, name: &str) -> Option<Member> {
        let lent = self.find(name).map(|it| std::mem::replace(it, Member::new(it.kind)));
        self.is_lending = lent.is_some();
        lent
    }

    pub fn take_back(&mut self, member: Member) {
        self.is_lending = false;
        if let Some(place) = self.find(member.kind.name) {
            *place = member;
        }
    }

    /// Takes what the probes have gathered, and turns off those that have panicked. Gives a line
    /// for the user about each of these.
    pub fn drain(&mut self, entries: &mut Vec<Entry>) -> Vec<String> {
        // A shortage waits for the member that is away, which must stand down too.
        if !self.is_lending && reserve::take_shortage() {
            return Vec::from_iter(self.stand_down());
        }
        entries.append(&mut self.leftovers);
        self.for_each(|probe| probe.drain(entries))
    }

    /// Lets the probes do their slow work. Gives lines as `drain` does.
    pub fn maintain(&mut self) -> Vec<String> {
        self.for_each(|probe| probe.maintain())
    }

    fn for_each(&mut self, mut work: impl FnMut(&mut dyn Probe)) -> Vec<String> {
        let mut lines = Vec::new();
        for member in &mut self.members {
            let Some(probe) = &mut member.probe else { continue };
            if catch(|| work(&mut **probe)).is_err() || probe.hooks().panicked() {
                lines.push(member.fail(faults::last_panic()));
            }
        }
        lines
    }

    /// Removes every probe for want of memory, and drops what they hold, since writing it takes more.
    fn stand_down(&mut self) -> Option<String> {
        self.leftovers.clear();
        let at_work = |it: &&mut Member| it.on || (it.probe.is_some() && it.failure.is_none());
        let failed = self.members.iter_mut().filter(at_work).map(|it| it.fail(NO_MEMORY.into()));
        (failed.count() > 0).then(|| format!("every probe is off: {NO_MEMORY}"))
    }

    /// Whether some probe must be drained without being asked.
    pub fn polls(&self) -> bool {
        self.running().any(|probe| probe.polls())
    }

    pub fn census_taker(&self) -> Option<Arc<dyn CensusTaker>> {
        self.running().find_map(heap::census_taker)
    }

    pub fn errors(&self) -> Option<Arc<Errors>> {
        self.running().find_map(heap::errors)
    }

    /// Switches the group or hook called `name`, in every probe that has it.
    pub fn switch_hooks(&self, name: &str, on: bool) -> Result<()> {
        let mut found = false;
        for probe in self.members.iter().filter_map(|member| member.probe.as_ref()) {
            found |= !name.is_empty() && attempt(|| probe.hooks().switch(name, on))?;
        }
        found.then_some(()).ok_or_else(|| {
            let probes: Vec<_> = self.members.iter().map(|member| member.kind.name).collect();
            let probes = probes.join(", ");
            format!("nothing is called {name:?}; name a probe ({probes}), or a group or hook that `hookspot hooks` lists")
        })
    }

    /// Restores all that the probes have patched, and keeps their last entries for `drain`.
    pub fn remove(&mut self) -> Result<()> {
        let mut result = Ok(());
        for member in &mut self.members {
            let removed = member.remove(&mut self.leftovers);
            result = result.and(removed.map_err(|why| format!("{}: {why}", member.kind.name)));
        }
        result
    }

    fn running(&self) -> impl Iterator<Item = &dyn Probe> {
        self.members.iter().filter(|member| member.on).filter_map(|member| member.probe.as_deref())
    }
}

impl Member {
    fn new(kind: &'static Kind) -> Self {
        Self { kind, probe: None, on: false, failure: None }
    }

    /// Makes the probe, unless it exists. It patches nothing.
    pub fn create(&mut self, context: &Context) -> Result<&mut dyn Probe> {
        let probe = match self.probe.take() {
            Some(probe) => probe,
            None => attempt(|| (self.kind.create)(context))
                .map_err(|why| advice::symbols_advice(context.vm).unwrap_or(why))?,
        };
        Ok(&mut **self.probe.insert(probe))
    }

    /// Turns on a probe that has been made.
    pub fn enable(&mut self) -> Result<()> {
        if let Some(probe) = self.probe.as_mut().filter(|_| !self.on) {
            attempt(|| probe.enable())?;
            (self.on, self.failure) = (true, None);
        }
        Ok(())
    }

    pub fn disable(&mut self) -> Result<()> {
        let was_on = std::mem::take(&mut self.on);
        self.probe.as_mut().filter(|_| was_on).map_or(Ok(()), |probe| catch(|| probe.disable()))
    }

    /// Removes the probe because of `why`, and gives a line that says so.
    pub fn fail(&mut self, why: String) -> String {
        // The first failure is the one to tell of, and what a broken probe has gathered is suspect.
        let _ = self.remove(&mut Vec::new());
        let _ = catch(|| self.probe = None);
        let line = format!("the {} probe is off: {why}", self.kind.name);
        self.failure = Some(why);
        line
    }

    /// If the probe cannot be removed it is kept, switched off, for another try.
    fn remove(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        self.on = false;
        let Some(probe) = &mut self.probe else { return Ok(()) };
        attempt(|| probe.remove())?;
        let _ = catch(|| probe.drain(entries));
        catch(|| self.probe = None)
    }
}
