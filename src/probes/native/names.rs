//! Finds the functions of native frames, on the agent's own threads and while their libraries are loaded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use super::modules::Module;
use super::sampler::{self, Sampler};
use super::sites::Frame;
use crate::hotspot::Vm;
use crate::patch::read_bytes;
use crate::probes::lock;
use crate::symbols::{Image, short_name, with_libraries};

/// A file is taken for that of a loaded library if it has the same bytes before each return address.
const COMPARED: usize = 16;

/// Names the frames that live samples have. It reads files, so it is not for a hook or a pause.
pub fn name_frames() {
    let Some((vm, unnamed)) = sampler::read(|it| (it.vm, unnamed(it))) else { return };
    let mut found = Vec::new();
    for (module, frames) in unnamed.into_values() {
        let mut names = exported(&module, &frames);
        if names.contains(&None) {
            from_file(vm, &module, &frames, &mut names);
        }
        let names =
            names.into_iter().map(|name| name.as_deref().map(short_name).unwrap_or_default());
        found.extend(frames.iter().map(|it| it.key).zip(names));
    }
    sampler::read(|it| lock(&it.names).extend(found));
}

/// By the addresses of their libraries.
fn unnamed(sampler: &Sampler) -> BTreeMap<usize, (Module, Vec<Frame>)> {
    let mut ids = FxHashSet::default();
    for (_, _, record) in sampler.samples() {
        let frames = record.frames().iter().map(|id| id.load(Relaxed));
        ids.extend(frames.take_while(|&id| sampler.sites.frame(id).is_some_and(|it| it.pc != 0)));
    }
    let (names, mut unnamed) = (lock(&sampler.names), BTreeMap::new());
    for frame in ids.into_iter().filter_map(|id| sampler.sites.frame(id)) {
        if !names.contains_key(&frame.key)
            && let Some(module) = sampler.modules.holding(frame.pc - 1)
            && module.key(frame.pc) == frame.key
        {
            let entry = unnamed.entry(module.range.start);
            entry.or_insert_with(|| (module.clone(), Vec::new())).1.push(frame);
        }
    }
    unnamed.values_mut().for_each(|(_, frames)| frames.sort_unstable_by_key(|it| it.pc));
    unnamed
}

/// Many libraries are unpacked from a jar and deleted once they are loaded, so only these names are left.
fn exported(module: &Module, frames: &[Frame]) -> Vec<Option<String>> {
    let mut names = vec![None; frames.len()];
    with_libraries(|libraries, _| {
        let library = libraries.iter().find(|it| it.range() == module.range);
        let library = library.filter(|it| Module::new(it).key(0) == module.key(0));
        assign(library.iter().flat_map(|it| it.exports()), 0, frames, &mut names);
    });
    names
}

fn from_file(vm: &Vm, module: &Module, frames: &[Frame], names: &mut [Option<String>]) {
    let is_jvm = module.range.contains(&vm.image.range().start);
    let opened = if is_jvm { None } else { Image::open(&module.path).ok() };
    let Some(image) = opened.as_ref().or(is_jvm.then_some(&vm.image)) else { return };
    let bias = if is_jvm { 0 } else { module.bias };
    let is_alike = |frame: &Frame| {
        let (mut code, start) = ([0; COMPARED], frame.pc.saturating_sub(COMPARED));
        read_bytes(start, &mut code) == COMPARED
            && image.read(start.wrapping_sub(bias), COMPARED) == Some(&code)
    };
    if is_jvm || frames.iter().all(is_alike) {
        assign(image.functions(), bias, frames, names);
    }
    image.release_pages();
}

/// A name ends at its first zero. Of several for one function, the shortest is the one that programs use.
fn assign<'a>(
    functions: impl Iterator<Item = (&'a [u8], Range<usize>)>,
    bias: usize,
    frames: &[Frame],
    names: &mut [Option<String>],
) {
    for (name, range) in functions {
        let up_to = |at: usize| frames.partition_point(|it| it.pc <= at.wrapping_add(bias));
        for known in names.get_mut(up_to(range.start)..up_to(range.end)).unwrap_or_default() {
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            if known.as_ref().is_none_or(|it| name.len() < it.len()) {
                *known = Some(String::from_utf8_lossy(name).into());
            }
        }
    }
}
