//! pprof heap profiles. A census has each class under the field that holds it, and a graph has
//! its samples under their stacks, or each owner's classes under its path from a root.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use flate2::write::GzEncoder;
use hookspot::analysis::filter::Filter;
use hookspot::analysis::names::source_name;
use hookspot::analysis::owners::Answer;
use hookspot::analysis::place::Place;
use hookspot::analysis::references::unattributed;
use hookspot::graph::{GraphFile, Id, Object};
use hookspot::recording::{Census, Snapshot};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::cli::output;

// The part of pprof's profile.proto that is used. Text is an index into `strings`.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
    #[prost(uint64, tag = 9)]
    time_nanos: u64,
    #[prost(uint64, repeated, tag = 13)]
    comments: Vec<u64>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    values: Vec<u64>,
    #[prost(message, repeated, tag = 3)]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Pair>,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    name: u64,
    #[prost(uint64, tag = 4)]
    file: u64,
}

/// ValueType (type, unit), Label (key, text) and Line (function, number).
#[derive(Message)]
struct Pair(#[prost(uint64, tag = 1)] u64, #[prost(uint64, tag = 2)] u64);

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<String, u64>,
    /// By the indexes of their name and file, and their line.
    locations: HashMap<(u64, u64, u32), u64>,
}

pub fn write(
    out: &mut dyn Write,
    snapshot: &Snapshot,
    census: &Census,
    filter: &Filter,
) -> Result<()> {
    let comments = std::iter::once(output::heading(snapshot)).chain(output::marks(snapshot));
    let mut builder = Builder::new(snapshot.summary.time_ms, comments);
    let chosen = filter.choose(census);
    for holder in census.holders.iter().flatten() {
        let place = Place::of(census, &holder.source).describe();
        for held in holder.held.iter().filter(|held| chosen[held.class as usize]) {
            builder.sample(census, held.class as usize, Some(&place), [held.instances, held.bytes]);
        }
    }
    let rest = snapshot.has_holders.then_some("unattributed");
    for (class, (instances, bytes)) in unattributed(census).into_iter().enumerate() {
        if chosen[class] && bytes > 0 {
            builder.sample(census, class, rest, [instances, bytes]);
        }
    }
    builder.finish(out)
}

pub fn write_owners(out: &mut dyn Write, graph: &GraphFile, answer: &Answer) -> Result<()> {
    let mut builder = Builder::new(graph.head.time_ms, graph.end.notes.iter().cloned());
    let mut objects_left = answer.live_objects;
    for owner in &answer.owners {
        // The steps after the blamed one lead to only a part of what the owner retains.
        let blamed = owner.path.iter().position(|step| step.blamed);
        let steps = &owner.path[..blamed.map_or(owner.path.len(), |index| index + 1)];
        let mut path: Vec<_> = steps.iter().rev().map(|step| step.link.as_str()).collect();
        if path.is_empty() {
            path.push(&owner.holder);
        }
        let mut left = [owner.retained_objects, owner.retained_bytes];
        for share in &owner.mostly {
            let class = source_name(&share.class);
            builder.stack([&*class].iter().chain(&path), [share.objects, share.bytes]);
            left = [left[0].saturating_sub(share.objects), left[1].saturating_sub(share.bytes)];
        }
        builder.stack(["other classes"].iter().chain(&path), left);
        objects_left = objects_left.saturating_sub(owner.retained_objects);
    }
    builder.stack(["the rest"].iter(), [objects_left, answer.unattributed_bytes]);
    builder.finish(out)
}

/// `objects` are those that have samples.
pub fn write_samples(
    out: &mut dyn Write,
    graph: &GraphFile,
    objects: &FxHashMap<Id, Object>,
) -> Result<()> {
    let since =
        graph.end.sampling.map(|sampling| graph.head.time_ms.saturating_sub(sampling.since_ms));
    let scope = format!(
        "estimated from {} samples{}",
        graph.samples.len(),
        since.map_or(String::new(), |ms| format!(", of objects up to {} s old", ms.div_ceil(1000)))
    );
    let comments = std::iter::once(scope).chain(graph.end.notes.iter().cloned());
    let mut builder = Builder::new(graph.head.time_ms, comments);
    let mut sums = BTreeMap::<_, (f64, u64)>::new();
    for sample in &graph.samples {
        let Some(object) = objects.get(&sample.object) else { continue };
        let (count, bytes) = sums.entry((sample.stack, object.class)).or_default();
        *count += sample.bytes as f64 / object.size.max(1) as f64;
        *bytes += sample.bytes;
    }
    for ((stack, class), (count, bytes)) in sums {
        let mut locations: Vec<_> = (graph.frames(stack))
            .map(|it| builder.line(&format!("{}.{}", it.class, it.method), &it.file, it.line))
            .collect();
        if graph.stacks[stack as usize].truncated {
            locations.push(builder.location("more callers"));
        } else if locations.is_empty() {
            locations.push(builder.location("no Java code"));
        }
        let class = source_name(&graph.classes[class as usize].name);
        let labels = vec![Pair(builder.string("class"), builder.string(&class))];
        let values = vec![count.round() as u64, bytes];
        builder.profile.samples.push(Sample { locations, values, labels });
    }
    builder.finish(out)
}

impl Builder {
    fn new(time_ms: u64, comments: impl Iterator<Item = String>) -> Self {
        let mut builder = Self::default();
        builder.string("");
        builder.profile.time_nanos = time_ms.saturating_mul(1_000_000);
        for (name, unit) in [("inuse_objects", "count"), ("inuse_space", "bytes")] {
            let sample_type = Pair(builder.string(name), builder.string(unit));
            builder.profile.sample_types.push(sample_type);
        }
        builder.profile.comments = comments.map(|comment| builder.string(&comment)).collect();
        builder
    }

    fn finish(self, out: &mut dyn Write) -> Result<()> {
        let mut gzip = GzEncoder::new(out, flate2::Compression::default());
        gzip.write_all(&self.profile.encode_to_vec())?;
        gzip.finish()?;
        Ok(())
    }

    /// `frames` start with the innermost.
    fn stack<'a>(&mut self, frames: impl Iterator<Item = &'a &'a str>, values: [u64; 2]) {
        if values != [0, 0] {
            let locations = frames.map(|frame| self.location(frame)).collect();
            self.profile.samples.push(Sample { locations, values: values.into(), labels: vec![] });
        }
    }

    fn sample(&mut self, census: &Census, class: usize, holder: Option<&str>, values: [u64; 2]) {
        let class = &census.classes[class];
        let mut locations = vec![self.location(&source_name(&class.name))];
        locations.extend(holder.map(|holder| self.location(holder)));
        let loader = &census.loaders[class.loader as usize].name;
        let labels = vec![Pair(self.string("loader"), self.string(loader))];
        self.profile.samples.push(Sample { locations, values: values.into(), labels });
    }

    fn location(&mut self, name: &str) -> u64 {
        self.line(name, "", 0)
    }

    fn line(&mut self, name: &str, file: &str, line: u32) -> u64 {
        let (name, file) = (self.string(name), self.string(file));
        *self.locations.entry((name, file, line)).or_insert_with(|| {
            let id = self.profile.locations.len() as u64 + 1;
            self.profile.functions.push(Function { id, name, file });
            self.profile.locations.push(Location { id, lines: vec![Pair(id, line.into())] });
            id
        })
    }

    /// pprof prints these on a terminal as they are.
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(output::text(text).into()).or_insert_with_key(|text| {
            self.profile.strings.push(text.clone());
            self.profile.strings.len() as u64 - 1
        })
    }
}
