//! Any file is read, and analysed, without a panic.

#![no_main]

mod frames;

use hookspot::analysis::filter::Filter;
use hookspot::analysis::jit::events::Cursor;
use hookspot::analysis::jit::{compiles, filter::MethodFilter, sites, touched};
use hookspot::analysis::{histogram, leaks, references};
use hookspot::recording::{Recording, Tag};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut bytes, file) = (bytes.to_vec(), tempfile::NamedTempFile::new().unwrap());
    frames::mend(&mut bytes);
    std::fs::write(&file, bytes).unwrap();
    let Ok(recording) = Recording::open(&file) else { return };
    let filter = Filter::default();
    for snapshot in recording.snapshots() {
        if let Ok(counts) = recording.counts(snapshot) {
            histogram::histogram(&recording, &counts, &filter);
        }
        let Ok(census) = recording.census(snapshot) else { continue };
        let chosen = filter.choose(&census);
        references::referrers(&census, &chosen);
        references::referents(&census, &chosen);
        references::holdings(&census, &chosen);
        references::unattributed(&census);
    }
    if let Ok(censuses) = leaks::Censuses::read(&recording, recording.snapshots(), Some(0)) {
        leaks::judge(&censuses, &Default::default());
    }
    for tag in [Tag::Skipped, Tag::Marking, Tag::Barriers] {
        recording.entries(tag).for_each(drop);
    }
    let _ = touched::TouchedSet::read(&recording);
    let (filter, mut tasks, mut sites) =
        (MethodFilter::default(), compiles::CompileTotals::default(), sites::SiteTotals::default());
    Cursor::default().read(&recording, &filter).flatten().for_each(|batch| tasks.add(&batch));
    Cursor::default().read(&recording, &filter).flatten().for_each(|batch| sites.add(&batch));
    (tasks.summary(10), sites.summary(10));
});
