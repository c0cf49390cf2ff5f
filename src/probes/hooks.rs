//! A probe's hooks, made from table rows and switched by name or by group.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::error::Error;
use super::rows::signature;
use crate::patch::{Action, Hook, PatchSet};
use crate::recording::MarkingHook;
use crate::symbols::Symbol;
use crate::sync::lock;
use crate::table::{Collection, HookRow, ToggleRow};

/// One hook, as `hookspot hooks` shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookStatus {
    pub name: String,
    pub group: String,
    /// The function, or the dispatch table.
    pub function: String,
    /// Whether it is patched in at this moment.
    pub armed: bool,
    /// False if the user has switched it off.
    pub enabled: bool,
    /// Its calls. Hooks that visit objects keep no count.
    pub hits: Option<u64>,
}

struct Entry {
    name: String,
    group: String,
    function: Symbol,
    action: String,
    counts: bool,
    only_counts: bool,
    /// Whether it only notes something, such as roots, that a census can do without.
    is_dispensable: bool,
    toggle: Option<ToggleRow>,
    hook: Arc<Hook>,
}

/// What decides whether each hook is armed. The agent's threads and the collector's both change
/// it, and hold its lock until the slots agree with it. No holder waits for the JVM.
struct Switches {
    on: bool,
    during: Vec<Collection>,
    enabled: Vec<bool>,
    resting: Vec<bool>,
}

/// The hooks of one probe.
pub struct Hooks {
    entries: Vec<Entry>,
    unresolved: Vec<String>,
    /// The groups and actions of the probe's rows, for any VM.
    groups: BTreeSet<String>,
    actions: BTreeSet<String>,
    switches: Mutex<Switches>,
    generation: AtomicU64,
    before_switch: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Hooks {
    /// Prepares the hooks of the rows that belong to one of `probes`. `action` says what a row does.
    /// A row that does not resolve is an error if it is required, and is left out otherwise.
    pub fn new(
        context: &Context,
        probes: &[&str],
        mut action: impl FnMut(&HookRow) -> Result<Action, Error>,
    ) -> Result<Self, Error> {
        let everywhere = || context.table.all_hooks().filter(|row| probes.contains(&&*row.probe));
        if let Some(probe) = probes.iter().find(|&&it| everywhere().all(|row| row.probe != it)) {
            return Err(Error::unknown_name("probe", probe));
        }
        let (mut entries, mut unresolved) = (Vec::new(), Vec::new());
        for row in context.rows.hooks().iter().filter(|row| probes.contains(&&*row.probe)) {
            match prepare(context, row, &mut action) {
                Ok(prepared) => entries.extend(prepared),
                Err(error) if row.required => return Err(error),
                Err(error) => unresolved.push(error.to_string()),
            }
        }
        let switches = Switches {
            on: false,
            during: Vec::with_capacity(2),
            enabled: vec![true; entries.len()],
            resting: vec![false; entries.len()],
        };
        Ok(Self {
            entries,
            unresolved,
            groups: everywhere().map(|row| row.group.clone()).collect(),
            actions: everywhere().map(|row| row.action.clone()).collect(),
            switches: switches.into(),
            generation: 0.into(),
            before_switch: None,
        })
    }

    /// Has `prepare` called whenever the [`generation`](Self::generation) has changed, before a hook
    /// is taken out.
    pub fn before_switch(&mut self, prepare: impl Fn() + Send + Sync + 'static) {
        self.before_switch = Some(Box::new(prepare));
    }

    fn announce_switch(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
        self.before_switch.iter().for_each(|prepare| prepare());
    }

    /// Patches the hooks in, all or none.
    pub fn apply(&self) -> Result<(), Error> {
        let mut switches = lock(&self.switches);
        if !switches.on {
            switches.during.clear();
            let wanted = (0..self.entries.len()).filter(|&index| self.wanted(&switches, index));
            PatchSet::new(wanted.map(|index| self.entries[index].hook.clone()).collect())
                .apply()?;
            switches.on = true;
            self.announce_switch();
        }
        Ok(())
    }

    /// Whether putting them in would make some calls of sleeping threads fail.
    pub fn interrupts_calls(&self) -> bool {
        self.entries.iter().any(|entry| entry.hook.interrupts_calls())
    }

    /// Restores the slots, and switches detours off.
    pub fn disarm(&self) {
        let mut switches = lock(&self.switches);
        self.announce_switch();
        switches.on = false;
        // A slot that someone else has taken over is theirs; there is nothing left to restore.
        self.entries.iter().for_each(|entry| drop(entry.hook.disarm()));
    }

    /// Restores every slot and function entry.
    pub fn remove(&self) -> Result<(), Error> {
        self.disarm();
        Ok(PatchSet::new(self.entries.iter().map(|entry| entry.hook.clone()).collect()).remove()?)
    }

    /// Switches the hooks or group called `name` on or off, for a user. False if there is none.
    pub fn switch(&self, name: &str, enabled: bool) -> Result<bool, Error> {
        let mut switches = lock(&self.switches);
        let mut found = false;
        for (index, entry) in self.entries.iter().enumerate() {
            let in_row = entry.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
            if entry.name == name || entry.group == name || in_row {
                found = true;
                if switches.enabled[index] == enabled {
                    continue;
                }
                self.announce_switch();
                switches.enabled[index] = enabled;
                match switches.on && self.wanted(&switches, index) {
                    true => PatchSet::new(vec![entry.hook.clone()])
                        .apply()
                        .inspect_err(|_| switches.enabled[index] = false)?,
                    false => entry.hook.disarm()?,
                }
            }
        }
        Ok(found)
    }

    /// Switches the groups that the table toggles around `collection`, at its start or end. It may
    /// be called in a pause. False if a hook that a census needs could not be switched, or had been
    /// overwritten.
    pub fn toggle(&self, collection: Collection, during: bool) -> bool {
        let mut switches = lock(&self.switches);
        switches.during.retain(|&other| other != collection);
        switches.during.extend(during.then_some(collection));
        let mut switched = switches.on;
        for (index, entry) in self.entries.iter().enumerate() {
            if switches.on && entry.toggle.as_ref().is_some_and(|row| row.during.covers(collection))
            {
                let wanted = self.wanted(&switches, index);
                let was_intact = !entry.hook.is_armed() || entry.hook.is_intact();
                let outcome = if wanted { entry.hook.arm() } else { entry.hook.disarm() };
                switched &= was_intact && outcome.is_ok() || entry.is_dispensable;
            }
        }
        switched
    }

    /// Takes the slot hooks of `group` out while their probe has no use for them, or puts them back.
    /// The group may be empty on this VM, but not on all.
    pub fn rest(&self, group: &str, resting: bool) -> Result<(), Error> {
        if !self.groups.contains(group) {
            return Err(Error::unknown_name("group", group));
        }
        let mut switches = lock(&self.switches);
        for (index, entry) in self.entries.iter().enumerate() {
            if entry.group == group {
                switches.resting[index] = resting;
                match switches.on && self.wanted(&switches, index) {
                    true => entry.hook.arm()?,
                    false => entry.hook.disarm()?,
                }
            }
        }
        Ok(())
    }

    fn wanted(&self, switches: &Switches, index: usize) -> bool {
        let toggle = self.entries[index].toggle.as_ref();
        let is_during = |row: &ToggleRow| switches.during.iter().any(|&it| row.during.covers(it));
        switches.enabled[index]
            && !switches.resting[index]
            && toggle.is_none_or(|row| row.armed == is_during(row))
    }

    /// Changes before the agent or a user switches anything. What was gathered between two equal
    /// readings saw the same hooks throughout.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    /// Whether the hooks are on, none switched off by a user and none stopped by a panic.
    pub fn is_whole(&self) -> bool {
        let switches = lock(&self.switches);
        switches.on && !switches.enabled.contains(&false) && !self.panicked()
    }

    /// Whether a handler has panicked.
    pub fn panicked(&self) -> bool {
        self.entries.iter().any(|entry| entry.hook.panicked())
    }

    /// Whether some hook has this action on this VM. It is an error if none has on any.
    pub fn has_action(&self, action: &str) -> Result<bool, Error> {
        if !self.actions.contains(action) {
            return Err(Error::unknown_name("hook action", action));
        }
        Ok(self.entries.iter().any(|entry| entry.action == action))
    }

    /// Why each optional row that was left out did not resolve.
    pub fn unresolved(&self) -> &[String] {
        &self.unresolved
    }

    /// The hooks that do nothing but count, each with all its calls so far.
    pub fn counters(&self) -> Vec<MarkingHook> {
        let counter = |Entry { name, hook, .. }: &Entry| MarkingHook {
            name: name.clone(),
            armed: hook.is_armed(),
            calls: hook.hits(),
        };
        self.entries.iter().filter(|entry| entry.only_counts).map(counter).collect()
    }

    /// Every hook. It demangles their functions' names, so it is not for a pause.
    pub fn status(&self) -> Vec<HookStatus> {
        let enabled = lock(&self.switches).enabled.clone();
        let status = |(entry, enabled): (&Entry, bool)| HookStatus {
            name: entry.name.clone(),
            group: entry.group.clone(),
            function: entry.function.name(),
            armed: entry.hook.is_armed(),
            enabled,
            hits: entry.counts.then(|| entry.hook.hits()),
        };
        self.entries.iter().zip(enabled).map(status).collect()
    }
}

fn prepare(
    context: &Context,
    row: &HookRow,
    action: &mut impl FnMut(&HookRow) -> Result<Action, Error>,
) -> Result<Vec<Entry>, Error> {
    let points = context.resolved.points(row, &context.vm.image);
    let points = points.map_err(|cause| Error::Row { name: row.name.clone(), cause })?;
    let mut entries = Vec::new();
    for point in points {
        let action = action(row)?;
        let counts = !matches!(action, Action::Visit { .. });
        let only_counts = matches!(action, Action::Count);
        // SAFETY: the point is a function or a slot of the loaded `libjvm.so`, which is never
        // unloaded, and the row declares the function's stack arguments.
        let hook = unsafe { Hook::new(point.site(), action, signature(row)) };
        entries.push(Entry {
            hook: Arc::new(hook.map_err(|cause| Error::Hook { name: point.name.clone(), cause })?),
            function: point.symbol,
            name: point.name,
            group: row.group.clone(),
            action: row.action.clone(),
            counts,
            only_counts,
            is_dispensable: !row.required && row.action.starts_with("note-"),
            toggle: context.rows.toggles().iter().find(|toggle| toggle.name == row.group).cloned(),
        });
    }
    Ok(entries)
}
