//! The methods in a jar.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hookspot::analysis::jit::class_file;
use hookspot::recording::MethodName;

use crate::cli::output;

const MAX_CLASS_BYTES: u64 = 64 << 20;
/// For the names of all its methods together.
const MAX_NAME_BYTES: usize = 1 << 30;

/// Hands over every method that could run. A class is known by its own name and not by its path, so
/// a war or a Spring Boot jar will do. Jars within the jar are left out.
pub fn methods(path: &Path, mut take: impl FnMut(MethodName)) -> Result<()> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a file");
    let mut jar = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    let (mut classes, mut nested, mut name_bytes, mut class) = (0, 0, 0, Vec::new());
    for index in 0..jar.len() {
        let name = jar.name_for_index(index).transpose()?.unwrap_or_default().into_owned();
        nested += usize::from(name.ends_with(".jar"));
        if !name.ends_with(".class") {
            continue;
        }
        class.clear();
        let entry = jar.by_index(index).with_context(|| name.clone())?;
        entry.take(MAX_CLASS_BYTES + 1).read_to_end(&mut class).with_context(|| name.clone())?;
        ensure!(class.len() as u64 <= MAX_CLASS_BYTES, "{name} is larger than 64 MiB");
        let Some(methods) = class_file::methods(&class) else {
            output::warn(format_args!(
                "warning: {name} is no readable class file, and is left out"
            ));
            continue;
        };
        classes += 1;
        name_bytes += methods.iter().map(|method| method.0.len()).sum::<usize>();
        ensure!(name_bytes <= MAX_NAME_BYTES, "the names of its methods take more than 1 GiB");
        methods.into_iter().for_each(&mut take);
    }
    if nested > 0 {
        let path = path.display();
        output::warn(format_args!(
            "the {nested} jars within {path} are left out; unpack them to check them"
        ));
    }
    ensure!(classes > 0, "it has no classes");
    Ok(())
}
