//! Compiles the programs in `tests/java`, once.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Jdk, lock, run};

/// The classes of `program`: a name in `tests/java`, or the path of a `.java` file in the package.
/// Other files in the program's folder are compiled with it as it needs them.
pub fn classes(program: &str, compiler: &Jdk, flags: &[&str]) -> PathBuf {
    let file = match program.ends_with(".java") {
        true => program.into(),
        false => format!("tests/java/{program}.java"),
    };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let folder = source.parent().unwrap();
    let mut hasher = DefaultHasher::new();
    (used_sources(&source), &compiler.home, flags).hash(&mut hasher);
    let name = format!("java/{}-{:016x}", main_class(program), hasher.finish());
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);

    let _lock = lock(&classes);
    if !classes.exists() {
        let partial = classes.with_added_extension("partial");
        fs::create_dir_all(&partial).unwrap();
        let mut javac = Command::new(compiler.tool("javac"));
        javac.args(flags);
        javac.args(["-J-XX:TieredStopAtLevel=1", "-g", "-nowarn", "-encoding", "UTF-8", "-d"]);
        run(javac.arg(&partial).arg("-sourcepath").arg(folder).arg(&source)).success();
        fs::rename(&partial, &classes).unwrap();
    }
    classes
}

pub fn main_class(program: &str) -> &str {
    program.trim_end_matches(".java").rsplit('/').next().unwrap()
}

/// The text of `source`, and of the files beside it whose names it mentions, and so on.
fn used_sources(source: &Path) -> Vec<String> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_else(|e| panic!("{path:?}: {e}"));
    let beside = fs::read_dir(source.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
    let mut unused: Vec<_> = beside.filter(|path| path.extension() == source.extension()).collect();
    unused.sort();
    let mut texts = vec![read(source)];
    while let Some(index) = unused.iter().position(|path| {
        let name = path.file_stem().unwrap().to_string_lossy();
        texts.iter().any(|text| text.contains(&*name))
    }) {
        texts.push(read(&unused.remove(index)));
    }
    texts
}
