//! What `status`, `hooks` and `doctor` show of a session.

use std::time::Duration;

use super::protocol::{
    Diagnosis, HookList, Jvm, LastCensus, ProbeDiagnosis, ProbeHook, ProbeStatus, Status,
};
use crate::agent::Result;
use crate::agent::advice::symbols_advice;
use crate::agent::faults::{attempt, catch};
use crate::agent::roster::Member;
use crate::agent::session::Session;
use crate::probes::{Context, Phase, heap, now_ms};

/// A slow disk makes the status a little stale, and not late.
const DISK_PATIENCE: Duration = Duration::from_secs(1);

pub fn status(session: &Session) -> Result<Status> {
    session.recorder.flush(DISK_PATIENCE);
    let progress = session.recorder.progress();
    let jvm = jvm(session, &session.context(Phase::Late)?);
    let roster = session.whole_roster();
    let last = |&(number, time_ms): &(u64, u64)| LastCensus {
        number,
        time_ms,
        age_ms: now_ms().saturating_sub(time_ms),
    };
    let probe = |member: &Member| ProbeStatus {
        name: member.kind.name.into(),
        on: member.on,
        reason: member.failure.clone(),
    };
    Ok(Status {
        jvm,
        options: session.options.to_string(),
        recording: progress.path.map(|path| path.display().to_string()),
        recording_failure: progress.failure,
        last_census: progress.censuses.back().map(last),
        needs_pause: roster.census_taker().is_some_and(|taker| taker.needs_pause()),
        allow_pause: session.options.allow_pause,
        has_cycles: roster.census_taker().is_some_and(|taker| taker.has_cycles()),
        probes: roster.members.iter().map(probe).collect(),
    })
}

pub fn hooks(session: &Session) -> HookList {
    let mut list = HookList::default();
    for member in &session.whole_roster().members {
        let Some(probe) = &member.probe else { continue };
        let of_probe = |hook| ProbeHook { probe: member.kind.name.into(), hook };
        list.hooks.extend(probe.hooks().status().into_iter().map(of_probe));
        list.timings.extend(probe.timings());
    }
    list
}

/// In a JVM that `doctor` has started: makes the probes that cannot wait, for [`diagnose`] in
/// [`Phase::Init`]. They are turned on, since only the VM's start shows whether they work.
pub fn make_early(session: &Session) -> Result<()> {
    let context = session.context(Phase::Load)?;
    for member in session.whole_roster().members.iter_mut().filter(|member| member.kind.early) {
        member.failure = member.create(&context).map(drop).and_then(|()| member.enable()).err();
    }
    Ok(())
}

/// Makes each probe that does not exist, and drops it again. Nothing is patched.
pub fn diagnose(session: &Session, phase: Phase) -> Result<Diagnosis> {
    let context = session.context(phase)?;
    let mut roster = session.whole_roster();
    let probes = roster.members.iter_mut().map(|member| examine(member, &context)).collect();
    let image = &session.vm.image;
    image.release_pages();
    Ok(Diagnosis {
        jvm: jvm(session, &context),
        library: image.path().display().to_string(),
        symbols: image.symbols_path().map(|path| path.display().to_string()),
        symbols_advice: symbols_advice(session.vm),
        probes,
    })
}

fn examine(member: &mut Member, context: &Context) -> ProbeDiagnosis {
    let (name, existed) = (member.kind.name.to_owned(), member.probe.is_some());
    let starting = context.phase == Phase::Init;
    let made = match member.failure.clone().filter(|_| starting) {
        Some(why) => Err(why),
        None => member.create(context),
    };
    let ready = made.and_then(|probe| match existed && starting {
        true => attempt(|| probe.vm_ready(context)).map(|()| probe),
        false => Ok(probe),
    });
    let probe = ready.as_ref().ok();
    let diagnosis = ProbeDiagnosis {
        name,
        works: probe.is_some(),
        hooks: probe.map_or(0, |probe| probe.hooks().status().len()),
        unresolved: probe.map_or(Vec::new(), |probe| probe.hooks().unresolved().into()),
        needs_pause: probe
            .and_then(|it| heap::census_taker(&**it))
            .is_some_and(|it| it.needs_pause()),
        reason: ready.err(),
    };
    if !existed {
        let _ = catch(|| member.probe = None);
    }
    diagnosis
}

fn jvm(session: &Session, context: &Context) -> Jvm {
    let (vm, row) = (session.vm, context.rows.release());
    Jvm {
        agent_version: env!("CARGO_PKG_VERSION").into(),
        jvm_version: vm.version.clone(),
        release: vm.release,
        collector: vm.collector().map(|collector| collector.to_string()).unwrap_or_default(),
        table: row.map(|row| row.name.clone()).unwrap_or_default(),
        tested: row.is_some_and(|row| row.tested),
        own_table: session.options.table.clone(),
    }
}
