//! Recordings made without a JVM, for the tests of the format and of the commands that read it.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use hookspot::recording::*;

/// Midnight, 1 January 2026.
pub const START_MS: u64 = 1_767_225_600_000;
pub const MINUTE: u64 = 60_000;

pub fn origin() -> Origin {
    Origin {
        pid: 7,
        start_ms: START_MS,
        jvm_version: "21.0.1".into(),
        collector: "G1".into(),
        main: "app.Main".into(),
        ..Origin::default()
    }
}

/// Builds a census. A class is `name`, or `name@ID` if its loader is not the bootstrap loader.
pub struct Heap(pub Census);

impl Heap {
    pub fn at(minute: u64) -> Self {
        let summary = Summary {
            time_ms: START_MS + minute * MINUTE,
            cause: "System.gc()".into(),
            heap_max: 1_000_000_000,
            ..Summary::default()
        };
        Self(Census { summary, ..Census::default() })
    }

    pub fn class(&mut self, class: &str) -> u32 {
        let (name, id) = class.rsplit_once('@').map_or((class, 0), |c| (c.0, c.1.parse().unwrap()));
        let Census { loaders, classes, .. } = &mut self.0;
        let loader = loaders.iter().position(|loader| loader.id == id).unwrap_or_else(|| {
            let name = if id == 0 { "bootstrap" } else { "app.Loader" }.into();
            loaders.push(Loader { id, name });
            loaders.len() - 1
        }) as u32;
        let found = classes.iter().position(|class| class.loader == loader && class.name == name);
        found.unwrap_or_else(|| {
            classes.push(Class { name: name.into(), loader, instances: 0, bytes: 0 });
            classes.len() - 1
        }) as u32
    }

    /// Adds `instances` of `size` bytes each.
    pub fn add(&mut self, class: &str, instances: u64, size: u64) -> Held {
        let held = Held { class: self.class(class), instances, bytes: instances * size };
        self.0.classes[held.class as usize].instances += instances;
        self.0.classes[held.class as usize].bytes += held.bytes;
        self.0.summary.heap_used += held.bytes;
        held
    }

    /// `Class::field` is static, `Class#field` is not, `soft Class#field` is soft; or `root`.
    pub fn source(&mut self, text: &str) -> Source {
        let (kind, (class, name)) = match (text.rsplit_once("::"), text.rsplit_once('#')) {
            (Some(parts), _) => (FieldKind::Static, parts),
            (_, Some((class, name))) => match class.strip_prefix("soft ") {
                Some(class) => (FieldKind::Soft, (class, name)),
                None => (FieldKind::Instance, (class, name)),
            },
            _ if text == "root" => return Source::Root,
            _ => return Source::Elements { class: self.class(text) },
        };
        Source::Field { class: self.class(class), name: name.into(), declared_in: None, kind }
    }

    /// Adds objects, as (class, instances, size), under a holder. The first is the container.
    pub fn hold(&mut self, source: &str, held: &[(&str, u64, u64)]) -> &mut Self {
        let source = self.source(source);
        let mut held: Vec<Held> =
            held.iter().map(|held| self.add(held.0, held.1, held.2)).collect();
        let container = held[0].class;
        held.retain(|held| held.instances > 0);
        self.0.holders.get_or_insert_default().push(Holder { source, container, held });
        self
    }

    pub fn edge(&mut self, from: &str, to: &str, references: u64, objects: u64, bytes: u64) {
        let edge = Edge { from: self.source(from), to: self.class(to), references, objects, bytes };
        self.0.references.get_or_insert_default().push(edge);
    }
}

pub fn write(path: &Path, censuses: impl IntoIterator<Item = Census>) {
    let mut writer = Writer::create(path, &origin(), u64::MAX).unwrap();
    for census in censuses {
        writer.append(&Entry::Census(census)).unwrap();
    }
}

/// A recording in a directory of its own.
pub struct Sample {
    pub dir: tempfile::TempDir,
    pub path: PathBuf,
}

impl Sample {
    pub fn new(censuses: impl IntoIterator<Item = Census>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("app.hks");
        write(&path, censuses);
        Self { dir, path }
    }

    /// `hookspot`, with the recording as the argument after the first.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hookspot"));
        command.arg(args[0]).arg(&self.path).args(&args[1..]).current_dir(&self.dir);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    pub fn text(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.text(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn error(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(!output.status.success() && output.stdout.is_empty(), "{args:?}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

/// The census as sorted lines, which do not depend on the order of its classes.
pub fn canonical(census: &Census) -> Vec<String> {
    let class = |index: u32| {
        let Class { name, loader, instances, bytes } = &census.classes[index as usize];
        format!("{name:?} {:?} {instances} {bytes}", census.loaders[*loader as usize])
    };
    let source = |source: &Source| match source {
        Source::Field { class: index, name, declared_in, kind } => {
            format!("{} {name:?} {declared_in:?} {kind:?}", class(*index))
        }
        Source::Elements { class: index } => class(*index),
        other => format!("{other:?}"),
    };
    let has = (census.references.is_some(), census.holders.is_some());
    let mut lines = vec![format!("{:?} {:?} {has:?}", census.summary, census.loaders)];
    lines.extend((0..census.classes.len() as u32).map(class));
    lines.extend(census.references.iter().flatten().map(|e| {
        format!("{} > {} {:?}", source(&e.from), class(e.to), (e.references, e.objects, e.bytes))
    }));
    lines.extend(census.holders.iter().flatten().map(|h| {
        let held: Vec<_> = h.held.iter().map(|h| (class(h.class), h.instances, h.bytes)).collect();
        format!("{} holds {} {held:?}", source(&h.source), class(h.container))
    }));
    lines.sort();
    lines
}

/// Names that would do harm in a terminal, a page, a spreadsheet or a metric if taken as more than text.
pub const HOSTILE: [&str; 6] = [
    "</script><img src=x onerror=\"document.title='owned'\"><!--",
    "a\"b',c\\n{}",
    "esc\u{1b}[2J\u{9b}\r\n\0\u{202e}end",
    "=cmd|' /C calc'!A0",
    "com.例え.Ωμέγα$مرحبا🦀",
    "/*DATA*/&amp;",
];

/// Eight snapshots in which every name is hostile, and every class leaks from a field of its own.
pub fn hostile() -> Sample {
    Sample::new((1..=8).map(|step| {
        let mut heap = Heap::at(step);
        for (name, size) in HOSTILE.into_iter().zip(100..) {
            let field = format!("{name}::{name}");
            heap.hold(&field, &[(name, 1000 * step, size)]);
            heap.edge(&field, name, 1, 1, size);
        }
        heap.0.loaders[0].name = HOSTILE[2].into();
        heap.0.summary.cause = HOSTILE[2].into();
        heap.0.summary.graph_note = Some(HOSTILE[..3].concat());
        heap.0
    }))
}

/// An hour of a service whose `Registry.sessions` gains 1,000 sessions every ten minutes, beside a
/// steady cache of 150 MB.
pub fn service() -> Vec<Census> {
    let census = |step: u64| {
        let (mut heap, n) = (Heap::at(step * 10), 1000 * (step + 1));
        let map = ("java.util.HashMap", 1, 48);
        heap.hold(
            "app.Registry::sessions",
            &[map, ("java.util.HashMap$Node", n, 32), ("app.Session", n, 24)],
        );
        heap.hold("app.Session#payload", &[("[B", n, 1016)]);
        heap.hold("app.Images::cache", &[map, ("[B", 150, 1_000_000)]);
        heap.add("java.lang.Thread", 20 - step, 120);
        heap.edge("java.util.HashMap$Node#value", "app.Session", n, n, n * 24);
        heap.edge("soft java.lang.ref.SoftReference#referent", "app.Session", 5, 0, 0);
        heap.edge("app.Session#payload", "[B", n, n, n * 1016);
        heap.0
    };
    (0..=6).map(census).collect()
}
