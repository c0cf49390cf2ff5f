//! `hookspot doctor`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{DIAGNOSIS, DOCTOR, Diagnosis, ProbeDiagnosis, Request};

use super::{attach, columns, options, run, status};
use crate::cli::client::{self, Client};
use crate::cli::output;
use crate::cli::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A JDK's home, its `java`, or the pid of a JVM [default: JAVA_HOME, or else `java` on PATH]
    #[arg(value_name = "JAVA_HOME|PID")]
    subject: Option<Target>,
    #[command(flatten)]
    files: options::Files,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The flags that you run the JVM with, such as its collector
    #[arg(last = true, value_name = "JVM_FLAGS")]
    flags: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let options = args.files.options()?;
    let diagnosis = match args.subject {
        Some(Target::Pid(pid)) => {
            ensure!(args.flags.is_empty(), "a running JVM has its flags already; leave them out");
            let client = Client::new(pid)?.loading();
            let diagnosis = client.ask(&Request::Doctor(client::setup(&options)?));
            attach::leave(&client);
            diagnosis?
        }
        Some(Target::File(home)) => try_out(&java(Some(&home))?, &args.flags, &options)?,
        None => try_out(&java(None)?, &args.flags, &options)?,
    };
    if args.json { output::print_json(&diagnosis) } else { print(&diagnosis) }?;
    ensure!(diagnosis.probes.iter().any(|probe| probe.works), "no probe works on this JVM");
    Ok(())
}

/// The `java` of the JDK at `home`, or else the one at hand.
pub fn java(home: Option<&Path>) -> Result<PathBuf> {
    let variable = std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    let Some(home) = home.or(variable.as_deref().map(Path::new)) else { return Ok("java".into()) };
    let found = [home.join("bin/java"), home.into()].into_iter().find(|path| path.is_file());
    let found =
        found.with_context(|| format!("{} is no JDK: it has no bin/java", home.display()))?;
    Ok(std::path::absolute(found)?)
}

/// Starts a JVM with the agent in the mode that makes each probe and records nothing.
fn try_out(java: &Path, flags: &[OsString], options: &Options) -> Result<Diagnosis> {
    let agent = run::agent_flag(&format!("{DOCTOR}{options}"))?;
    let mut command = Command::new(java);
    let output = command.arg(agent).args(flags).arg("-version").stdin(Stdio::null()).output();
    let java = java.display();
    let output =
        output.with_context(|| format!("cannot run {java}; name a JDK, or set JAVA_HOME"))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    let Some(json) = stdout.lines().find_map(|line| line.strip_prefix(DIAGNOSIS)) else {
        let said: Vec<_> = stderr.lines().chain(stdout.lines()).take(4).collect();
        bail!("{java} did not start with the agent: {}", said.join(" / "));
    };
    serde_json::from_str::<Result<_, String>>(json)?.map_err(|why| anyhow!("{java}: {why}"))
}

fn print(diagnosis: &Diagnosis) -> Result<()> {
    let mut rows = status::describe(&diagnosis.jvm);
    rows.push(["Library".into(), diagnosis.library.clone()]);
    let file = diagnosis.symbols.as_ref().filter(|&file| *file != diagnosis.library);
    let symbols = diagnosis.symbols_advice.as_ref().or(file);
    rows.push(["Symbols".into(), symbols.map_or("in the library".into(), String::clone)]);

    let mut probes = Vec::new();
    for ProbeDiagnosis { name, works, reason, hooks, unresolved, needs_pause } in &diagnosis.probes
    {
        let pause = if *needs_pause { "; why, hunt and snapshot need --allow-pause" } else { "" };
        let note = reason.clone().unwrap_or(format!("{hooks} hooks resolve{pause}"));
        probes.push([name.clone(), if *works { "works" } else { "refused" }.into(), note]);
        let optional =
            |why| [String::new(), String::new(), format!("left out, as optional: {why}")];
        probes.extend(unresolved.iter().map(optional));
    }
    output::print(|out| {
        columns(out, &rows)?;
        writeln!(out)?;
        columns(out, &probes)
    })
}
