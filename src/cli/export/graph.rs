//! Exports of a graph or a heap dump.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cli::graphs::{self, Format};
use crate::cli::headroom::Disk;
use crate::cli::output;

pub fn convert(dump: &Path, names: bool, to: &Path) -> Result<()> {
    let cannot = || format!("cannot convert {}", dump.display());
    let (_, format) = graphs::recognise(dump).with_context(cannot)?;
    ensure!(format != Format::Graph, "{} is a graph already", dump.display());
    let to_memory = Disk::of(to).is_ok_and(|disk| disk.in_memory);
    save(dump, to, |out| graphs::convert(dump, names, out, to_memory).with_context(cannot))
}

/// As [`output::save`], for a file that only its owner may read, and that is whole or absent.
fn save(from: &Path, to: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if to == Path::new("-") {
        return output::save(to, write);
    }
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    ensure!(identity(from) != identity(to), "the output would overwrite {}", from.display());
    // If this fails, so does saving, which says why.
    let _ = File::options().write(true).create_new(true).mode(0o600).open(to);
    let mut is_ours = false;
    let saved = output::save(to, |out| {
        is_ours = to.symlink_metadata()?.is_file();
        if is_ours {
            fs::set_permissions(to, Permissions::from_mode(0o600))?;
        }
        write(out)
    });
    if saved.is_err() && is_ours {
        let _ = fs::remove_file(to);
    }
    saved
}
