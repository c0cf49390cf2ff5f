//! Whether the agent's library can be loaded into a JVM at all.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, bail};
use goblin::elf::header::{self, EM_AARCH64, EM_X86_64};
use hookspot::arch;

use super::process::Process;

/// Refuses a JVM on musl or for another processor. It only reads files.
pub fn check(process: &Process) -> Result<()> {
    let instead = format!(
        "take a heap dump where it runs, with `jcmd {} GC.heap_dump FILE`, which pauses it; \
         `hookspot why FILE` reads that anywhere",
        process.own_pid
    );
    // Glibc's own file is `libc.so.6`.
    let is_musl = |path: &String| path.contains("/ld-musl-") || path.ends_with("/libc.so");
    if process.mapped().unwrap_or_default().iter().any(is_musl) {
        bail!("it runs on musl, as in Alpine Linux, and the agent needs glibc; {instead}");
    }
    // The library comes first, since the executable may be an emulator.
    let library = process.library().and_then(|path| machine(&process.reach(&path)));
    let ours = arch::NAME;
    let theirs = match library.or_else(|| machine(&process.folder.join("exe"))) {
        None => return Ok(()),
        Some(machine) if machine == arch::ELF_MACHINE => return Ok(()),
        Some(EM_X86_64) => "x86-64",
        Some(EM_AARCH64) => "aarch64",
        Some(other) => bail!(
            "it is a JVM for {}, and hookspot works on x86-64 and aarch64; {instead}",
            header::machine_to_str(other)
        ),
    };
    bail!(
        "it is a JVM for {theirs}, and this hookspot is for {ours}; use the build for {theirs}, or \
         {instead}"
    )
}

/// The processor that an ELF file is for.
fn machine(path: &Path) -> Option<u16> {
    let mut start = [0; 20];
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.read_exact(&mut start).ok().filter(|()| start.starts_with(header::ELFMAG))?;
    let [.., a, b] = start;
    let is_big_endian = start[header::EI_DATA] == header::ELFDATA2MSB;
    Some(if is_big_endian { u16::from_be_bytes([a, b]) } else { u16::from_le_bytes([a, b]) })
}
