//! Findings in words, for the terminal and the report. Names are left for the caller to escape.

use hookspot::analysis::leaks::{
    Content, Course, Doubt, Ending, Findings, Fullness, Holder, MIN_SNAPSHOTS, Reason, Suspect,
    Verdict,
};
use hookspot::analysis::names::{simple_name, source_name};
use hookspot::analysis::place::PlaceKind;

use super::graphs::Graphs;
use crate::cli::output::{self, count, duration, size, time};

const LEADS: usize = 5;
/// With fewer steps than this, a warm-up looks much like a leak.
const CONVINCING_STEPS: usize = 5;
const GET_HOLDERS: &str = "run `hookspot snapshot PID --detail holders` now and then while the \
                           heap grows, or record with --detail holders (detail=holders in \
                           -agentpath)";

/// How full the heap ended, if that matters, and then what was found.
pub fn verdict(findings: &Findings) -> String {
    let Findings { snapshots, live_bytes, first_live_bytes, heap_max, .. } = *findings;
    let seen = format!("{} over {}", number(snapshots, "snapshot"), duration(findings.seconds));
    let (before, live) = (size(first_live_bytes), size(live_bytes));
    let has_grown = live_bytes > first_live_bytes + first_live_bytes / 50;
    let found = match findings.verdict {
        Verdict::TooFewSnapshots => format!(
            "Too few snapshots to tell: there {}, and a trend takes {MIN_SNAPSHOTS}. Take more with \
             `hookspot snapshot PID`, or record with --interval 5m (interval=5m in -agentpath).",
            if snapshots == 1 { "is 1".into() } else { format!("are {snapshots}") }
        ),
        Verdict::NoLeak => format!(
            "No leak found in {seen}: nothing kept growing by {} or more.",
            size(findings.min_growth_bytes)
        ),
        Verdict::Full if has_grown => {
            format!(
                "The live heap grew from {before} to {live} in {seen}, and no suspect stands out."
            )
        }
        Verdict::Full => "No snapshot is from before that, so none shows what grew.".into(),
        Verdict::Inconclusive => {
            let course = match (findings.heap_growth, findings.course) {
                (Some(heap), _) => format!(", and grows {}", rate(heap.bytes_per_hour)),
                (None, Course::Unsettled) => ", and it is too soon to tell if it goes on".into(),
                _ => String::new(),
            };
            format!(
                "A leak is neither shown nor ruled out by {seen}. The live heap went from {before} \
                 to {live}{course}."
            )
        }
        Verdict::Leak => {
            let mut line = format!("{} in {seen}.", number(findings.suspects.len(), "suspect"));
            if findings.ending.is_some() && has_grown {
                line += &format!(" The live heap grew from {before} to {live}.");
            } else if heap_max > 0 {
                line += &format!(" {live} of {} is live.", size(heap_max));
            }
            if let Some(left) = findings.seconds_until_full.map(duration) {
                line +=
                    &format!(" At its present rate the heap is full in {left} from the last one.");
            }
            line
        }
    };
    findings.ending.iter().map(ending).chain([found]).collect::<Vec<_>>().join(" ")
}

pub fn ending(ending: &Ending) -> String {
    let Ending { state, snapshot, used_bytes, heap_max, futile_collections, .. } = *ending;
    let percent = used_bytes as f64 * 100.0 / heap_max.max(1) as f64;
    let used = format!("{} of {} ({}%)", size(used_bytes), size(heap_max), percent.floor());
    let hint = if percent < 70.0 { " What did not fit was probably a large array." } else { "" };
    match (state, futile_collections) {
        (Fullness::NearlyFull, _) => {
            format!("The heap is nearly full: {used} is in use at snapshot {snapshot}.")
        }
        (Fullness::OutOfMetaspace, _) => format!(
            "Metaspace ran out: snapshot {snapshot} is of the JVM's last try before an \
             OutOfMemoryError."
        ),
        (Fullness::RanOut, 1) => format!(
            "The heap ran out, most likely with an OutOfMemoryError: a full GC left {used} in use \
             at snapshot {snapshot}.{hint}"
        ),
        (Fullness::RanOut, _) => format!(
            "The heap ran out, most likely with an OutOfMemoryError: {futile_collections} full GCs \
             in a row left {used} in use, the last at snapshot {snapshot}.{hint}"
        ),
    }
}

/// What the censuses alone would say, if the graphs have overruled that.
pub fn dissent(of_censuses: Verdict, of_graphs: Verdict, findings: &Findings) -> Option<String> {
    let theirs = match of_censuses {
        _ if of_censuses == of_graphs => return None,
        Verdict::TooFewSnapshots => return None,
        Verdict::Leak => match findings.suspects.first() {
            Some(first) => format!("suggest a leak: {}", headline(first, "`")),
            None => "suggest a leak".into(),
        },
        Verdict::NoLeak => "show no leak".into(),
        Verdict::Full | Verdict::Inconclusive => "name no suspect".into(),
    };
    Some(format!(
        "The censuses alone {theirs}. The graphs overrule them, because a graph shows who holds \
         each object, and a census only counts by class and field."
    ))
}

/// What is known short of a suspect.
pub fn leads(findings: &Findings) -> Vec<String> {
    let doubts = findings.doubts.iter().take(LEADS).map(|Doubt { reason, suspect }| {
        let (class, since) = (simple_name(&suspect.class), suspect.since_snapshot);
        let (growth, now) = (size(suspect.growth_bytes), size(suspect.bytes));
        match reason {
            Reason::NoFieldGrows => format!(
                "Class `{class}` grew by {growth} since snapshot {since}, though no field that has \
                 it kept growing{}.",
                (suspect.largest_holders.first())
                    .map(|most| format!("; {} gained most", most.holder.place.describe()))
                    .unwrap_or_default()
            ),
            Reason::Jumped => format!(
                "The {} rose by {growth} to {now}, mostly `{class}`, after snapshot {since}. That \
                 is no trend yet, but a buffer that doubles grows like this.",
                suspect.holder.as_ref().map(described).unwrap_or_default()
            ),
            Reason::WithinMargin => format!(
                "`{class}`{} grew by {growth} since snapshot {since}, but ZGC's own cycles may be off by \
                 that much for short-lived objects. To settle it, record for longer or run `hookspot hunt`.",
                suspect.holder.as_ref().map(|it| format!(" in the {}", described(it))).unwrap_or_default()
            ),
            Reason::UnconfirmedLoaders => format!(
                "Class loaders pile up: at least {} `{class}`, with about {growth} of growth. No field is \
                 seen to keep them, and a concurrent cycle may keep loaders that a full GC frees. \
                 To settle it, run `jcmd PID GC.run`, which pauses the JVM, and look again.",
                count(suspect.instances)
            ),
        }
    });
    let largest = findings.largest.iter().map(|Content { class, instances, bytes }| {
        format!("{} is in {} `{}`.", size(*bytes), count(*instances), source_name(class))
    });
    let earlier = findings.ran_out_earlier.iter();
    let earlier = earlier.map(|it| format!("{} It has had room again since.", ending(it)));
    earlier.chain(doubts).chain(largest).collect()
}

/// One sentence, with each name between a pair of `quote`.
pub fn headline(suspect: &Suspect, quote: &str) -> String {
    let code = |name: &str| format!("{quote}{name}{quote}");
    let class = code(&simple_name(&suspect.class));
    let (instances, bytes) = (count(suspect.instances), size(suspect.bytes));
    let rate = rate(suspect.bytes_per_hour);
    let about = if suspect.estimated { "about " } else { "" };
    let Some(Holder { place, container }) = &suspect.holder else {
        return format!(
            "class {class} has {instances} instances, {about}{bytes}, and grows {rate}"
        );
    };
    let name = place.short_name().map(|name| format!(" {}", code(&name))).unwrap_or_default();
    let container = simple_name(container);
    let article = if container.starts_with(['A', 'E', 'I', 'O', 'i']) { "an" } else { "a" };
    format!(
        "{}{name} ({article} {}) holds {instances} {class}, {about}{bytes}, and grows {rate}",
        place.kind.label(),
        code(&container),
    )
}

/// Lines of (label, fact).
pub fn evidence(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut lines = vec![match &suspect.holder {
        Some(holder) => ("Holder", described(holder)),
        None => ("Class", source_name(&suspect.class).into()),
    }];
    lines.extend(suspect.reached_from.iter().map(|holder| ("Likely from", described(holder))));
    lines.extend(suspect.alternatives.iter().map(|holder| ("Or held by", holder.place.describe())));
    if let Some(leaked) = &suspect.loaders {
        let (copies, more) = (count(leaked.count), count(leaked.per_hour.ceil() as u64));
        let (loader, class) = (&leaked.loader, source_name(&leaked.class));
        let line = format!("{copies} {loader} each define {class}; {more} more an hour");
        lines.push(("Class loaders", line));
    }
    lines.push(("Trend", trend(suspect)));
    for cause in
        suspect.causes.iter().filter(|_| suspect.causes.iter().any(|c| !c.through.is_empty()))
    {
        let chain = suspect.holder.iter().chain(&cause.through);
        let chain: Vec<String> = chain
            .map(|holder| holder.place.short_name().unwrap_or_else(|| holder.place.describe()))
            .collect();
        lines
            .push(("Likely in", format!("{}: {}", chain.join(" -> "), rate(cause.bytes_per_hour))));
    }
    for content in &suspect.contents {
        let (instances, class) = (count(content.instances), source_name(&content.class));
        lines.push(("Holds", format!("{instances} {class}, {}", size(content.bytes))));
    }
    for share in &suspect.largest_holders {
        let amount = format!("{}, {}", count(share.instances), size(share.bytes));
        lines.push(("Held by", format!("{}: {amount}", described(&share.holder))));
    }
    lines
}

/// What limits the findings, and what to do about it. `age` is in seconds.
pub fn notes(findings: &Findings, age: Option<f64>, graphs: &Graphs) -> Vec<String> {
    let mut notes: Vec<String> = findings.marked.iter().flat_map(output::marks).collect();
    notes.extend(graphs.graph_notes.iter().cloned());
    if findings.snapshots_left_out > 0 {
        let number = findings.snapshots_left_out;
        notes.push(format!("Snapshots left out as INEXACT: {number}; `hookspot list` says why."));
    }
    let has_field = findings.suspects.iter().any(|suspect| suspect.holder.is_some());
    if has_field {
        let exact = match graphs.graph {
            Some(_) => "those from the graph are exact",
            None => "`hookspot why PID` gives exact ones",
        };
        notes.push(format!(
            "The paths and sizes of suspects are guesses from counts by class and field; {exact}."
        ));
    }
    if graphs.graph.is_some() {
        // The owners are named already.
    } else if findings.verdict == Verdict::Leak
        && !has_field
        && findings.snapshots_with_holders < MIN_SNAPSHOTS
    {
        notes.push(format!(
            "These are classes: to name the field takes {MIN_SNAPSHOTS} snapshots with holders, and \
             there are {}. To get them, {GET_HOLDERS}.",
            findings.snapshots_with_holders
        ));
    } else if findings.suspects.iter().any(|suspect| suspect.holder.is_none()) {
        notes.push(format!(
            "No one field accounts for a suspect that is a class. For more evidence, {GET_HOLDERS}."
        ));
    }
    for suspect in findings.collectable.iter().take(3) {
        let what = headline(suspect, "`");
        notes.push(format!("Not counted, as the collector can clear it: {what}."));
    }
    let first = findings.suspects.first();
    if let Some(end) =
        first.and_then(|it| it.series.last()).filter(|it| it.time_ms < findings.time_ms)
    {
        notes.push(format!("Fields are as of snapshot {}, the last with holders.", end.snapshot));
    }
    if let Some(hint) = first.and_then(hint).filter(|_| graphs.graph.is_none()) {
        notes.push(format!("{hint} A census cannot tell which, and `hookspot why PID` can."));
    }
    if let Some(share) = findings.unattributed_share {
        notes.push(format!(
            "{:.1}% of the live bytes could not be charged to a holder.",
            share * 100.0
        ));
    }
    if let (Verdict::Leak, Some(heap), Some(rest)) =
        (findings.verdict, findings.heap_growth, findings.unexplained_bytes_per_hour)
    {
        let (all, percent) = (rate(heap.bytes_per_hour), rest * 100.0 / heap.bytes_per_hour);
        notes.push(format!("The live heap grows {all}; {percent:.0}% of that is in no suspect."));
    }
    if findings.verdict == Verdict::Leak
        && findings.ending.is_none()
        && findings.seconds_until_full.is_none()
    {
        notes
            .push("The live heap's trend is too short or too weak to tell when it is full.".into());
    }
    let ago = age.map(|age| format!(", {} ago", duration(age))).unwrap_or_default();
    notes.push(format!("All this is as of the last snapshot, at {}{ago}.", time(findings.time_ms)));
    notes
}

/// What a suspect means that is the JVM's own doing.
fn hint(suspect: &Suspect) -> Option<&'static str> {
    let kind = suspect.holder.as_ref().map(|holder| holder.place.kind);
    match (kind, suspect.class.as_str()) {
        (None, "java.lang.Class") => Some("Ever more classes are defined, which fills metaspace."),
        (Some(PlaceKind::Root), class) if class.ends_with("Thread") => {
            Some("Ever more threads run.")
        }
        (Some(PlaceKind::Root), _) => Some("A GC root is a local variable or a JNI reference."),
        _ => None,
    }
}

pub fn rate(bytes_per_hour: f64) -> String {
    format!("{} an hour", size(bytes_per_hour.round() as u64))
}

fn number(how_many: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(how_many as u64), if how_many == 1 { "" } else { "s" })
}

fn described(Holder { place, container }: &Holder) -> String {
    let inherited = place.declared_in.as_ref().map(|class| format!(", declared in {class}"));
    format!("{} ({}){}", place.describe(), source_name(container), inherited.unwrap_or_default())
}

fn trend(suspect: &Suspect) -> String {
    let Suspect { since_snapshot, rises, steps, .. } = *suspect;
    let caution = if steps < CONVINCING_STEPS { "; too few to rule out a warm-up" } else { "" };
    let growth = size(suspect.growth_bytes);
    if steps == 1 {
        return format!("+{growth} since snapshot {since_snapshot}, while the heap filled");
    }
    format!(
        "+{growth} since snapshot {since_snapshot}, rising in {rises} of {steps} steps{caution}"
    )
}
