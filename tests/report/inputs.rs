//! What `report` takes, and what it refuses.

use crate::common::hookspot;
use crate::growing_graphs;
use crate::synthetic::{self, Sample};

#[test]
fn a_refusal_names_its_cause() {
    let ((dir, graphs), sample) = (growing_graphs(), Sample::new(synthetic::service()));
    let [folder, recording] = [dir.path(), &sample.path].map(|it| it.display().to_string());
    let (cut, whole) = (format!("{folder}/cut.hkg"), std::fs::read(&graphs[0]).unwrap());
    std::fs::write(&cut, &whole[..whole.len() / 2]).unwrap();
    let refusals: [(&[&str], _); 6] = [
        (&[&folder, "-o-"], "has no recording"),
        (&[&recording, &recording, "-o-"], "are both recordings"),
        (&[&cut, "-o-"], "cut.hkg"),
        (&[&graphs[0], "--loader", "bootstrap", "-o-"], "--loader"),
        (&[&graphs[0], "--from", "2030-01-01T00:00:00", "-o-"], "no graph is in that range"),
        (&[&graphs[0], "-o", &graphs[0]], "is a graph or a heap dump"),
    ];
    for (arguments, cause) in refusals {
        let output = hookspot([&["report"], arguments].concat());
        assert!(output.failure().contains(cause), "{output}");
    }
    assert_eq!(std::fs::read(&graphs[0]).unwrap(), whole);
}

#[test]
fn a_report_carries_the_licences_of_its_libraries() {
    let page = Sample::new(synthetic::service()).text(&["report", "-o-"]);
    assert!(page.contains("Leon Sorokin") && page.contains("Permission to use, copy, modify"));
}
