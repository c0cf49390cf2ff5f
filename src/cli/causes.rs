//! Explains the GC causes that hookspot borrows.
//!
//! HotSpot has no cause for an agent's concurrent cycle, so the agent asks with one that was made for
//! something else. Those are the hook tables' `[[value]]` rows named in [`ROWS`], so a collector
//! whose table has such a row needs nothing here.

use std::collections::BTreeSet;

use hookspot::recording::{Origin, Recording};
use hookspot::table::{Table, Target, Value};

const ROWS: &[&str] = &["request-cause", "cms-request-cause", "g1-young-cause"];
/// The cause of a request that no hook has changed.
const FORCED: &str = "JvmtiEnv ForceGarbageCollection";

/// A sentence for each of these causes that may be of hookspot's asking, without repeats.
pub fn notes<'a>(recording: &Recording, causes: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let borrowed = recording.origin().map(borrowed).unwrap_or_default();
    BTreeSet::from_iter(causes).into_iter().filter_map(|cause| note(cause, &borrowed)).collect()
}

fn note(cause: &str, borrowed: &[String]) -> Option<String> {
    if cause == FORCED {
        return Some(format!("\"{cause}\" means that hookspot, or another agent, asked for a GC."));
    }
    // Only HotSpot's own tests have another use for the causes of WhiteBox.
    let meaning = match cause.starts_with("WhiteBox") {
        true => "means that hookspot asked for a GC; it borrows that cause from the JVM's tests",
        false => "is the cause that hookspot borrows to ask for a GC; the JVM can use it too",
    };
    borrowed.iter().any(|it| it == cause).then(|| format!("\"{cause}\" {meaning}."))
}

/// The causes that the agent may ask that JVM with. A recording does not have the JVM's flags.
fn borrowed(origin: &Origin) -> Vec<String> {
    let version = origin.jvm_version.strip_prefix("1.").unwrap_or(&origin.jvm_version);
    let release =
        version.split(|c: char| !c.is_ascii_digit()).next().and_then(|it| it.parse().ok());
    let (table, mut target) = (Table::built_in(), Target::default());
    target.version = release.unwrap_or_default();
    target.collector = serde_json::from_value(origin.collector.as_str().into()).ok();
    let mut causes = Vec::new();
    for flags in [Vec::new(), table.flags()] {
        target.flags = flags.into_iter().map(String::from).collect();
        let rows = table.select(&target);
        causes.extend(ROWS.iter().filter_map(|name| match rows.value(name) {
            Some(Value::Text(cause)) => Some(cause.clone()),
            _ => None,
        }));
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_explained_only_where_it_is_borrowed() {
        for (version, collector, cause, is_borrowed) in [
            ("1.8.0_472-b08", "G1", "G1 Humongous Allocation", true),
            ("21.0.10+7", "G1", "G1 Humongous Allocation", false),
            ("17.0.9", "G1", "WhiteBox Initiated Concurrent Mark", true),
            ("21.0.10+7", "G1", "G1 Periodic Collection", true),
            ("21.0.10+7", "G1", "CodeCache GC Threshold", true),
            ("21.0.10+7", "Serial", "CodeCache GC Threshold", false),
            ("11.0.2", "CMS", "CMS Concurrent Mark", true),
            ("25-internal", "Serial", FORCED, true),
            ("25-internal", "G1", "System.gc()", false),
        ] {
            let (jvm_version, collector) = (version.into(), collector.into());
            let origin = Origin { jvm_version, collector, ..Origin::default() };
            assert_eq!(
                note(cause, &borrowed(&origin)).is_some(),
                is_borrowed,
                "{origin:?} {cause}"
            );
        }
    }
}
