//! The keys of an owner's maps, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::keys::{HeavyKey, KeyPattern, MapKeys};
use hookspot::analysis::owners::Owner;

use crate::cli::output::{count, percent, size, text};

/// How many of the heaviest keys a row of the overview has.
pub const FEW: usize = 3;
/// Fields that all keys begin with are left out if they take more bytes than this.
const MOST_SHARED: usize = 30;

/// Shows up to `heaviest` single keys for each map.
pub fn write(out: &mut dyn Write, indent: &str, owner: &Owner, heaviest: usize) -> io::Result<()> {
    if !owner.under_keys.is_empty() {
        let keys = Vec::from_iter(owner.under_keys.iter().map(|key| quoted(key)));
        writeln!(out, "{indent}under the key {}", keys.join(", and there under "))?;
    }
    for map in &owner.keys {
        writeln!(out, "{indent}{}:", heading(map))?;
        let mut line = |bytes, what: &str| {
            writeln!(out, "{indent}{:>9} {:>4}  {what}", size(bytes), percent(bytes, map.bytes))
        };
        let shown = abridger(map);
        patterns(&mut line, (map, &shown), &map.patterns, "")?;
        if 100 * map.unknown_bytes >= map.bytes {
            line(map.unknown_bytes, "under keys that the sample says nothing of")?;
        }
        // Of many keys that are alike, one is enough to show what they look like.
        let stands_out =
            |key: &&HeavyKey| key.bytes >= (2 * map.bytes / map.entries).min(map.bytes / 20);
        let few = map.heaviest.iter().take(heaviest).filter(stands_out).count().max(1);
        for (at, HeavyKey { key, bytes, .. }) in map.heaviest.iter().take(few).enumerate() {
            let key = key.as_deref().map_or("a key that the sample lacks".into(), &shown);
            let remark = match at {
                _ if map.entries == 1 => "",
                0 if map.heaviest_is_exact || 50 * bytes >= map.bytes => ", the heaviest key",
                0 => ", the heaviest key in the sample",
                _ => "",
            };
            line(*bytes, &format!("{key}{remark}"))?;
        }
    }
    Ok(())
}

/// Quotes a key or a pattern of the map. Keys that are objects may differ only in a late field, and then
/// `Key(a=1, b=2, path=x)` reads `Key(... path=x)`.
fn abridger(map: &MapKeys) -> impl Fn(&str) -> String {
    let keys = Vec::from_iter(map.heaviest.iter().filter_map(|it| it.key.as_deref()));
    let first = keys.first().filter(|_| keys.len() > 1).copied().unwrap_or_default();
    let all = keys.iter().copied().chain(map.patterns.iter().map(|it| &*it.pattern));
    let same = all.map(|it| first.bytes().zip(it.bytes()).take_while(|it| it.0 == it.1).count());
    let shared = &first[..first.floor_char_boundary(same.min().unwrap_or(0))];
    let field = shared.rfind('=').and_then(|at| shared[..at].rfind([' ', '(']));
    let fields = shared.find('(').zip(field).filter(|(from, to)| from + MOST_SHARED < *to);
    move |key| match fields.and_then(|(from, to)| key.get(..=from).zip(key.get(to + 1..))) {
        Some((class, rest)) => quoted(&format!("{class}... {rest}")),
        None => quoted(key),
    }
}

fn heading(map: &MapKeys) -> String {
    let field = text(&map.link);
    let within =
        map.within.as_ref().map(|key| format!(" under {}", quoted(key))).unwrap_or_default();
    let sample = match map.is_estimate {
        true => format!(", estimated from a sample of {}", count(map.sampled)),
        false => String::new(),
    };
    let noun = if map.entries == 1 { "key" } else { "keys" };
    format!("by the {} {noun} of {field}{within}{sample}", count(map.entries))
}

fn patterns(
    line: &mut dyn FnMut(u64, &str) -> io::Result<()>,
    (map, shown): (&MapKeys, &dyn Fn(&str) -> String),
    list: &[KeyPattern],
    indent: &str,
) -> io::Result<()> {
    for KeyPattern { pattern, entries, bytes, margin_bytes, parts, .. } in list {
        let about = if map.is_estimate { "about " } else { "" };
        let margin = match 200 * margin_bytes >= *bytes {
            _ if 20 * map.unknown_bytes >= map.bytes => ", and perhaps more".into(),
            true => format!(", give or take {}", size(*margin_bytes)),
            false => String::new(),
        };
        let (pattern, entries) = (shown(pattern), count(*entries));
        line(*bytes, &format!("{indent}{pattern} in {about}{entries} keys{margin}"))?;
        patterns(line, (map, shown), parts, &format!("{indent}  "))?;
    }
    Ok(())
}

fn quoted(key: &str) -> String {
    format!("\"{}\"", text(key))
}
