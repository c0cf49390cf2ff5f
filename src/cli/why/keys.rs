//! The keys of an owner's maps, for a terminal.

use std::io::{self, Write};

use hookspot::analysis::keys::{HeavyKey, KeyPattern, MapKeys};
use hookspot::analysis::owners::Owner;

use crate::cli::output::{count, percent, size, text};

/// How many of the heaviest keys a row of the overview has.
pub const FEW: usize = 3;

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
        patterns(&mut line, map, &map.patterns, "")?;
        if 100 * map.unknown_bytes >= map.bytes {
            line(map.unknown_bytes, "under keys that the sample says nothing of")?;
        }
        // Of many keys that are alike, one is enough to show what they look like.
        let stands_out =
            |key: &&HeavyKey| key.bytes >= (2 * map.bytes / map.entries).min(map.bytes / 20);
        let shown = map.heaviest.iter().take(heaviest).filter(stands_out).count().max(1);
        for (at, HeavyKey { key, bytes, .. }) in map.heaviest.iter().take(shown).enumerate() {
            let key = key.as_deref().map_or("a key that the sample lacks".into(), quoted);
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
    map: &MapKeys,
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
        let (pattern, entries) = (quoted(pattern), count(*entries));
        line(*bytes, &format!("{indent}{pattern} in {about}{entries} keys{margin}"))?;
        patterns(line, map, parts, &format!("{indent}  "))?;
    }
    Ok(())
}

fn quoted(key: &str) -> String {
    format!("\"{}\"", text(key))
}
