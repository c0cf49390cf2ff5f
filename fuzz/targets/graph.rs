//! Any file is read as a graph, analysed and exported, without a panic.

#![no_main]

mod frames;

use std::io::{self, Write};

use hookspot::analysis::dominators::Tree;
use hookspot::analysis::owners::{Question, owners};
use hookspot::graph::GraphFile;
use hookspot::graph::hprof::Export;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut bytes, mut file) = (bytes.to_vec(), tempfile::tempfile().unwrap());
    frames::mend(&mut bytes);
    file.write_all(&bytes).unwrap();
    let Ok(graph) = GraphFile::from_file(file) else { return };
    if let Ok(tree) = Tree::build(&graph) {
        owners(&graph, &tree, &Question { depth: 3, ..Question::default() });
        owners(
            &graph,
            &tree,
            &Question { classes: vec!["*e".parse().unwrap()], ..Question::default() },
        );
    }
    if let Ok(tree) = Tree::build_numbered(&graph) {
        let _ = hookspot::analysis::waste::waste(&graph, &tree, 10);
    }
    // A few bytes may stand for an array of gigabytes.
    if let Some(export) = Export::new(&graph).ok().filter(|export| export.size() < 50 << 20) {
        export.write(&mut io::sink()).unwrap();
    }
});
