//! Where the agent's library is. A release build carries it, and unpacks it on first use.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hookspot::draft::{Draft, PRIVATE};

const NAME: &str = "libhookspot.so";
/// Empty in a debug build; see `build.rs`.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libhookspot.so"));

/// The absolute path of the `libhookspot.so` that belongs to this executable.
pub fn path() -> Result<PathBuf> {
    let executable = std::env::current_exe().context("cannot find the hookspot executable")?;
    let folder = executable.parent().unwrap_or(&executable);
    if EMBEDDED.is_empty() {
        // In Cargo's target directory, `cargo run` and `cargo test` refresh only the copy in `deps`.
        let places = [folder.join("deps").join(NAME), folder.join(NAME)];
        return places.into_iter().find(|path| path.is_file()).with_context(|| {
            format!(
                "{NAME} is missing from {}; put it there, or use a release build",
                folder.display()
            )
        });
    }
    let beside = folder.join(NAME);
    if holds(&beside, EMBEDDED) && guard(folder).is_ok() {
        return Ok(beside);
    }
    // Each build has a folder of its own, so an upgrade leaves the paths in use as they are.
    let build = format!("{}-{:08x}", env!("CARGO_PKG_VERSION"), crc32fast::hash(EMBEDDED));
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let temporary = std::env::temp_dir().join(format!("hookspot-{}-{build}", user()));
    let mut failures = Vec::new();
    for folder in data.map(|data| data.join("hookspot").join(&build)).iter().chain([&temporary]) {
        match unpack(EMBEDDED, folder) {
            Ok(path) => return Ok(path),
            Err(why) => failures.push(format!("{why:#}")),
        }
    }
    bail!("{}; set XDG_DATA_HOME to a folder of your own", failures.join("; "))
}

/// Puts the library in `folder`, and gives its absolute path there.
pub fn copy_to(folder: &Path) -> Result<PathBuf> {
    match EMBEDDED {
        [] => unpack(&fs::read(path()?)?, folder),
        embedded => unpack(embedded, folder),
    }
}

fn unpack(library: &[u8], folder: &Path) -> Result<PathBuf> {
    let attempt = || {
        let folder = std::path::absolute(folder)?;
        guard(&folder)?;
        DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
        // Another user may have made it meanwhile, and a link may lead anywhere.
        guard(&folder)?;
        let folder = folder.canonicalize()?;
        guard(&folder)?;
        ensure!(allows_code(&File::open(&folder)?), "it is mounted noexec");
        let path = folder.join(NAME);
        if !holds(&path, library) {
            replace(&path, library, 0o555)?;
        }
        Ok(path)
    };
    attempt().with_context(|| format!("cannot put the agent in {}", folder.display()))
}

/// With a new file, since a JVM dies if a library that it has mapped is written to, or is not whole.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> std::io::Result<()> {
    let mut draft = Draft::beside(path, PRIVATE)?;
    draft.file.write_all(bytes)?;
    draft.file.set_permissions(Permissions::from_mode(mode))?;
    draft.publish(path)
}

/// Whether `path` is a file of just these bytes, which no other user can write to.
fn holds(path: &Path, bytes: &[u8]) -> bool {
    let is_safe = |it: Metadata| it.is_file() && is_ours(&it) && it.mode() & 0o022 == 0;
    fs::symlink_metadata(path).is_ok_and(is_safe) && fs::read(path).is_ok_and(|it| it == bytes)
}

/// Fails if another user could put something else at a path in `folder`.
fn guard(folder: &Path) -> Result<()> {
    for step in folder.ancestors() {
        let Ok(found) = fs::symlink_metadata(step) else { continue };
        ensure!(is_ours(&found), "{} belongs to user {}", step.display(), found.uid());
        let is_shared = found.is_dir() && found.mode() & 0o022 != 0;
        let is_sticky = found.mode() & libc::S_ISVTX != 0;
        ensure!(!is_shared || is_sticky, "other users can write to {}", step.display());
    }
    Ok(())
}

/// Ours or root's. In a user namespace, root's files have the owner that `/` has.
fn is_ours(file: &Metadata) -> bool {
    [user(), 0].contains(&file.uid()) || fs::metadata("/").is_ok_and(|it| it.uid() == file.uid())
}

/// Whether a library in this folder could be mapped.
pub fn allows_code(folder: &File) -> bool {
    // SAFETY: `fstatvfs` only fills in `info`, for which zeros are valid.
    unsafe {
        let mut info: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(folder.as_raw_fd(), &mut info) == 0 && info.f_flag & libc::ST_NOEXEC == 0
    }
}

pub fn user() -> u32 {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}
