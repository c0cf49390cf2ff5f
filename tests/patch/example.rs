//! The example prints what the manual says.

use std::path::Path;

use crate::native;

#[test]
fn the_example_hooks_its_library() {
    let (folder, flags) = (native::scratch(), ["-fno-devirtualize"]);
    let library =
        native::compile("examples/shapes.cpp", folder.path().join("libshapes.so"), &flags);
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manifest = root.join("Cargo.toml");
    let output = native::run(
        env!("CARGO"),
        &[&"run", &"--manifest-path", &manifest, &"--example", &"shapes", &"--", &library],
    );
    assert!(output.ends_with("Square::area() const was called 3 times while hooked\n"), "{output}");
    let manual = std::fs::read_to_string(root.join("docs/patching.md")).unwrap();
    assert!(manual.contains(&output), "{output}");
}
