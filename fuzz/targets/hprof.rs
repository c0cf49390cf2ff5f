//! Any file is refused as a heap dump, or becomes a graph that can be analysed.

#![no_main]

use std::io::{Cursor, Write};

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::owners::{Question, owners};
use hookspot::graph::GraphFile;
use hookspot::graph::hprof::{Error, Options, convert};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut graph = Vec::new();
    match convert(Cursor::new(bytes), Options { names: true, hashes: true, sampled: Some(hookspot::graph::Sampled::Keys), memory: 200 << 20 }, &mut graph) {
        Ok(()) => {}
        Err(error) => return assert!(!matches!(error, Error::Io(_) | Error::Write(_)), "{error}"),
    }
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&graph).unwrap();
    let graph = GraphFile::from_file(file).unwrap();
    owners(&graph, &Tree::build(&graph).unwrap(), &Question::default());
});
