//! The writer keeps within its size and its memory, harms no other file, and outlives faults.

mod synthetic;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use hookspot::recording::*;
use synthetic::{Heap, MINUTE, START_MS, canonical, origin};

thread_local! {
    /// The bytes that this thread has allocated, and their peak.
    static MEMORY: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn note(change: isize) {
    let (now, peak) = MEMORY.get();
    MEMORY.set((now + change, peak.max(now + change)));
}

// SAFETY: every call is passed on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: the caller keeps the contract, which is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        // SAFETY: the block came from `alloc` above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn scratch() -> (tempfile::TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("app.hks");
    (dir, path)
}

/// Snapshot `number`, with `steady` classes that last and `passing` ones that no other has.
fn census(number: u64, steady: u64, passing: u64) -> Census {
    let mut census = Heap::at(number).0;
    census.loaders = [0, number].map(|id| Loader { id, name: "app.Loader".into() }).into();
    let class = |name, loader, instances| Class { name, loader, instances, bytes: instances * 24 };
    let lasting = |i| class(format!("org.example.product.module.service.Steady{i}"), 0, i + number);
    let lambda = |i| class(format!("org.example.Script$$Lambda/0x{number:08x}{i:08x}"), 1, 1);
    census.classes = (0..steady).map(lasting).chain((0..passing).map(lambda)).collect();
    census
}

fn small(number: u64) -> Entry {
    Entry::Census(census(number, 50, 5))
}

/// The numbers of the snapshots, each checked to be what `small` made.
fn numbers(path: &Path) -> Vec<u64> {
    let recording = Recording::open(path).unwrap();
    assert!(recording.warnings().is_empty() && recording.origin().is_some());
    for snapshot in recording.snapshots() {
        let expected = canonical(&census(snapshot.number, 50, 5));
        assert_eq!(canonical(&recording.census(snapshot).unwrap()), expected);
    }
    recording.snapshots().iter().map(|snapshot| snapshot.number).collect()
}

#[test]
fn thinning_keeps_the_first_the_latest_and_the_trend_between() {
    let (dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 100_000).unwrap();
    for number in 1..=3000 {
        writer.append(&small(number)).unwrap();
        assert!(fs::metadata(&path).unwrap().len() <= 100_000);
    }
    let kept = numbers(&path);
    assert!(kept[0] == 1 && kept.ends_with(&Vec::from_iter(2985..=3000)), "{kept:?}");
    assert!(kept.windows(2).all(|pair| pair[1] - pair[0] < 150), "{kept:?}");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn a_flood_of_events_drops_its_own_oldest() {
    let (_dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 100_000).unwrap();
    let kind = GcKind::Full;
    writer.append(&Entry::Skipped(Skipped { time_ms: 0, kind, reason: "rare".into() })).unwrap();
    (1..=20).for_each(|number| writer.append(&small(number)).unwrap());
    let event = |time_ms| {
        Entry::Marking(Marking { time_ms, kind, cause: "x".repeat(50), hooks: Vec::new() })
    };
    (0..10_000).for_each(|time| writer.append(&event(time)).unwrap());
    assert!(fs::metadata(&path).unwrap().len() <= 100_000);
    assert_eq!(numbers(&path), Vec::from_iter(1..=20));
    let recording = Recording::open(&path).unwrap();
    let dropped = recording.dropped(Tag::Marking);
    assert!((8000..9500).contains(&dropped) && recording.written(Tag::Marking) == 10_000);
    assert!(recording.entries(Tag::Marking).map(Result::unwrap).eq((dropped..10_000).map(event)));
    assert!(
        recording.entries_after(Tag::Marking, 9998).map(Result::unwrap).eq([9998, 9999].map(event))
    );
    assert_eq!((recording.entries(Tag::Skipped).count(), recording.dropped(Tag::Skipped)), (1, 0));
}

#[test]
fn a_series_keeps_its_whole_span_and_its_latest() {
    let (_dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 40_000).unwrap();
    let reading = |minute| Process {
        time_ms: START_MS + minute * MINUTE,
        threads: minute,
        ..Process::default()
    };
    (0..10_000).for_each(|minute| writer.append(&Entry::Process(reading(minute))).unwrap());
    assert!(writer.is_empty() && fs::metadata(&path).unwrap().len() <= 40_000);
    let recording = Recording::open(&path).unwrap();
    let kept = Vec::from_iter(recording.processes());
    assert_eq!(
        (&kept[0], &kept[kept.len() - 50..]),
        (&reading(0), &Vec::from_iter((9950..10_000).map(reading))[..])
    );
    assert!(kept.windows(2).all(|pair| pair[1].threads - pair[0].threads < 200), "{kept:?}");
    assert_eq!(recording.written(Tag::Process), 10_000);
}

#[test]
fn state_outlives_thinning_and_rotation() {
    let (_dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 50_000).unwrap();
    let state = |dropped| {
        Entry::Touched(Touched {
            earlier: 0,
            methods: Vec::new(),
            switches: Vec::new(),
            dropped,
            partial: false,
        })
    };
    let all_state = || {
        let recording = Recording::open(&path).unwrap();
        (
            recording.entries(Tag::Touched).map(Result::unwrap).collect(),
            recording.dropped(Tag::Touched),
        )
    };
    for number in 1..=500 {
        writer.append(&state(number)).unwrap();
        writer.append(&small(number)).unwrap();
    }
    let expected: (Vec<Entry>, u64) = ((1..=500).map(state).collect(), 0);
    assert!(numbers(&path).len() < 100 && all_state() == expected);
    fs::remove_file(&path).unwrap();
    writer.ensure_file().unwrap();
    assert!(all_state() == expected);
    fs::write(&path, "").unwrap();
    writer.ensure_file().unwrap();
    assert_eq!(all_state(), (Vec::new(), 500));
}

#[test]
fn a_burst_of_collections_does_not_push_out_the_days_before() {
    let (_dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 100_000).unwrap();
    for number in 1..=2030 {
        let mut census = census(number, 50, 0);
        census.summary.time_ms = START_MS + number.min(30) * 60 * MINUTE + number;
        writer.append(&Entry::Census(census)).unwrap();
    }
    assert_eq!(Recording::open(&path).unwrap().snapshots()[29].number, 30);
}

#[test]
fn memory_is_small_and_flat_under_churn_and_thinning() {
    let (_dir, path) = scratch();
    let start = MEMORY.get().0;
    let mut writer = Writer::create(&path, &origin(), 5_000_000).unwrap();
    let mut peaks = Vec::new();
    for number in 1..=150 {
        let entry = Entry::Census(census(number, 18_000, 2000));
        let before = MEMORY.get().0;
        MEMORY.set((before, before));
        writer.append(&entry).unwrap();
        let (after, peak) = MEMORY.get();
        drop(entry);
        peaks.push(peak - start - (after - MEMORY.get().0));
    }
    let (early, late) = (peaks[..75].iter().max().unwrap(), peaks[75..].iter().max().unwrap());
    assert!(*early < 5_000_000 && late <= early, "{early} then {late}");
    assert!(Recording::open(&path).unwrap().snapshots().len() < 40);
}

#[test]
fn names_are_written_once() {
    let (_dir, path) = scratch();
    synthetic::write(&path, (1..=100).map(|number| census(number, 1000, 0)));
    assert!(fs::metadata(&path).unwrap().len() < 50_000 + 100 * 4500);
}

#[test]
fn other_files_are_left_alone() {
    let (dir, path) = scratch();
    let mut first = Writer::create(&path, &origin(), 1 << 20).unwrap();
    first.append(&small(1)).unwrap();
    drop(first);
    let (victim, empty) = (dir.path().join("victim"), dir.path().join("empty"));
    fs::write(&empty, "").unwrap();
    symlink(&victim, dir.path().join("app.1.hks")).unwrap();
    symlink(&empty, dir.path().join("app.2.hks")).unwrap();
    fs::hard_link(&empty, dir.path().join("app.3.hks")).unwrap();
    let second = Writer::create(&path, &origin(), 1 << 20).unwrap();
    assert_eq!(second.path(), dir.path().join("app.4.hks"));
    assert!(numbers(&path) == [1] && !victim.exists() && fs::read(&empty).unwrap().is_empty());
    for bad in [dir.path(), &dir.path().join("missing/app.hks")] {
        assert!(Writer::create(bad, &origin(), 1 << 20).is_err());
    }
}

#[test]
fn a_file_that_is_deleted_emptied_or_rotated_starts_anew() {
    let (dir, path) = scratch();
    let rotated = dir.path().join("app.hks.1");
    let mut writer = Writer::create(&path, &origin(), 1 << 20).unwrap();
    writer.append(&small(1)).unwrap();
    let faults: [&dyn Fn(); 3] =
        [&|| fs::remove_file(&path).unwrap(), &|| fs::write(&path, "").unwrap(), &|| {
            fs::rename(&path, &rotated).and_then(|()| fs::write(&path, "")).unwrap()
        }];
    for (fault, number) in faults.iter().zip(2..) {
        fault();
        writer.append(&small(number)).unwrap();
        assert_eq!((writer.path(), numbers(&path)), (&*path, vec![number]));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(numbers(&rotated), [3]);
}

#[test]
fn what_cannot_be_recorded_is_refused_and_harms_nothing() {
    let (_dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 50_000).unwrap();
    writer.append(&small(1)).unwrap();
    let error = writer.append(&Entry::Census(census(2, 5000, 5))).unwrap_err();
    assert!(error.to_string().contains("max-size"));
    let mut broken = census(2, 50, 5);
    broken.classes[0].loader = 9;
    assert!(writer.append(&Entry::Census(broken)).is_err());
    writer.append(&small(2)).unwrap();
    assert_eq!(numbers(&path), [1, 2]);
}

/// A limit on file size cuts a write short as a full disk does. It binds the whole process, so the
/// test runs itself again in one of its own.
#[test]
fn a_short_write_loses_one_entry() {
    if std::env::var_os("ALONE").is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output =
            alone.args(["a_short_write", "--nocapture"]).env("ALONE", "1").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    let limit = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: ignoring a signal installs no handler, and `limit` outlives the call.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        }
    };
    let (_dir, path) = scratch();
    let mut writer = Writer::create(&path, &origin(), 1 << 20).unwrap();
    writer.append(&small(1)).unwrap();
    for room in [0, 1, 100, 400] {
        limit(fs::metadata(&path).unwrap().len() + room);
        assert!(writer.append(&small(2)).is_err());
        assert_eq!(numbers(&path), [1]);
    }
    limit(libc::RLIM_INFINITY);
    writer.append(&small(2)).unwrap();
    assert_eq!(numbers(&path), [1, 2]);
}
