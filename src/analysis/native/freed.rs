//! What the graph's own collection has freed, or has just set on its way out.

use std::cmp::Reverse;

use super::answer::FreedByCycle;
use crate::analysis::dominators::{Tier, Tree};
use crate::analysis::names::family;
use crate::graph::{Freed, GraphFile};

/// The JDK's HTTP client is a facade, and a part behind it that has a thread. That thread ends up to a few
/// seconds after a collection has taken the facade, so a graph may still have it.
const HTTP_CLIENT: &str = "java.net.http.HttpClient";
const HTTP_PARTS: [&str; 2] = [
    "jdk.internal.net.http.HttpClientFacade",
    "jdk.internal.net.http.HttpClientImpl$SelectorManager",
];
const HTTP_THREADS: &str = "HttpClient-*";

/// Largest first.
pub fn freed(file: &GraphFile, tree: &Tree) -> Vec<FreedByCycle> {
    let Some(native) = &file.native else { return Vec::new() };
    let mut all = Vec::<FreedByCycle>::new();
    for Freed { class, thread, count, resident_bytes, allocated_bytes } in &native.freed {
        let class = class.as_deref().map(|it| dropped_class(it).to_owned());
        let (objects, threads) = if thread.is_some() { (0, *count) } else { (*count, 0) };
        add(
            &mut all,
            (class, thread.clone()),
            [objects, threads, *resident_bytes, *allocated_bytes],
        );
    }
    if let Some(clients) = dropped_http_clients(file, tree) {
        let ended = all.extract_if(.., |it| it.thread.as_deref() == Some(HTTP_THREADS));
        let threads = ended.map(|it| it.threads).fold(clients, u64::max);
        if threads > 0 {
            add(
                &mut all,
                (Some(HTTP_CLIENT.into()), Some(HTTP_THREADS.into())),
                [clients, threads, 0, 0],
            );
        }
    }
    let stack = file.process.as_ref().and_then(|it| it.parts?.stacks.checked_div(it.threads));
    for row in all.iter_mut().filter(|it| it.threads > 0) {
        row.native_bytes = row.threads.saturating_mul(stack.unwrap_or(0).min(1 << 30));
        row.native_allocated_bytes = row.native_bytes;
    }
    all.sort_by_key(|it| Reverse(it.native_bytes));
    all
}

fn add(
    all: &mut Vec<FreedByCycle>,
    (class, thread): (Option<String>, Option<String>),
    figures: [u64; 4],
) {
    let same = all.iter().position(|it| (&it.class, &it.thread) == (&class, &thread));
    let before = same.map(|at| all.remove(at));
    let before = before
        .map_or([0; 4], |it| [it.objects, it.threads, it.native_bytes, it.native_allocated_bytes]);
    let [objects, threads, native_bytes, native_allocated_bytes] =
        [0, 1, 2, 3].map(|at| before[at] + figures[at]);
    let is_doubtful = class.is_none();
    all.push(FreedByCycle {
        class,
        objects,
        thread,
        threads,
        native_bytes,
        native_allocated_bytes,
        is_doubtful,
    });
}

/// The class that a cleaner's action is nested in, which is the one that the program knows.
pub(super) fn dropped_class(action: &str) -> &str {
    let name = family(action).trim_end_matches("$$Lambda");
    let name = name.rsplit_once('$').filter(|_| name.len() == action.len()).map_or(name, |it| it.0);
    if name == "java.util.zip.ZStreamRef" { "java.util.zip.Deflater or Inflater" } else { name }
}

fn dropped_http_clients(file: &GraphFile, tree: &Tree) -> Option<u64> {
    let [facade, manager] =
        HTTP_PARTS.map(|name| file.classes.iter().position(|it| it.name == name));
    let count = |class| {
        (1..tree.tier_nodes(Tier::Weak).start)
            .filter(|&it| tree.class(it) as usize == class)
            .count()
    };
    let is_thread = |node: &&u32| Some(tree.class(**node) as usize) == manager;
    let threads = manager.map(|_| tree.marks.threads.iter().filter(is_thread).count())?;
    Some(threads.saturating_sub(count(facade?)) as u64)
}
