//! `hookspot touched`: the methods that ran or were compiled, or those of a jar that were not.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use hookspot::analysis::jit::touched::TouchedSet;
use hookspot::recording::{Evidence, MethodName, Tag};
use serde::Serialize;

use super::{Methods, jar, require, warn_of};
use crate::cli::output;
use crate::cli::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A pid or a recording
    target: Target,
    #[command(flatten)]
    methods: Methods,
    /// List the methods of this jar that were never touched; may be repeated
    #[arg(long, value_name = "JAR")]
    unused: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    methods: Vec<Method<'a>>,
    /// How many methods of the jars were looked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    declared: Option<usize>,
    complete: bool,
    dropped: u64,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Method<'a> {
    method: &'a MethodName,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Evidence>,
}

pub fn run(args: Args) -> Result<()> {
    let (recording, filter) = (args.target.open()?, args.methods.filter());
    require(&recording, Tag::Touched, "touched")?;
    let touched = TouchedSet::read(&recording)?;

    let mut in_jars = BTreeSet::new();
    for path in &args.unused {
        jar::methods(path, |method| in_jars.extend(Some(method).filter(|it| filter.admits(it))))
            .with_context(|| format!("cannot read the jar {}", path.display()))?;
    }
    let declared = (!args.unused.is_empty()).then_some(in_jars.len());
    let methods: Vec<_> = match declared {
        Some(_) => (in_jars.iter().filter(|method| !touched.methods.contains_key(method)))
            .map(|method| Method { method, evidence: None })
            .collect(),
        None => (touched.methods.iter().filter(|(method, _)| filter.admits(method)))
            .map(|(method, &evidence)| Method { method, evidence: Some(evidence) })
            .collect(),
    };

    let TouchedSet { dropped, ref notes, .. } = touched;
    if args.json {
        output::print_json(&Json {
            methods,
            declared,
            complete: notes.is_empty(),
            dropped,
            notes,
        })?;
    } else {
        output::print(|out| {
            match declared {
                Some(all) => {
                    writeln!(out, "# {} of {all} methods were never touched", methods.len())?
                }
                None => writeln!(out, "# Method::print_touched_methods version 1")?,
            }
            methods.iter().try_for_each(|line| ascii_line(out, &line.method.0))
        })?;
    }
    warn_of(notes);
    Ok(())
}

/// As the JDK prints a name: all but printable ASCII is `\uXXXX`.
fn ascii_line(out: &mut dyn Write, name: &str) -> io::Result<()> {
    let mut line = Vec::with_capacity(name.len() + 1);
    for unit in name.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => line.push(byte),
            _ => write!(line, "\\u{unit:04x}")?,
        }
    }
    line.push(b'\n');
    out.write_all(&line)
}
