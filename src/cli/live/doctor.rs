//! `hookspot doctor`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hookspot::agent::Options;
use hookspot::agent::control::protocol::{DIAGNOSIS, DOCTOR, Diagnosis, ProbeDiagnosis, Request};
use hookspot::table::{self, Table};
use serde::Serialize;

use super::self_test::{self, Check};
use super::{attach, options, run, status};
use crate::cli::client::{self, Client};
use crate::cli::output;
use crate::cli::table::TextTable;
use crate::cli::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// A JDK's home, its `java`, or the pid of a JVM [default: JAVA_HOME, or else `java` on PATH]
    #[arg(value_name = "JAVA_HOME|PID")]
    subject: Option<Target>,
    #[command(flatten)]
    files: options::Files,
    /// Also count a known population in a JVM of its own. On a JDK that no table covers, this tries the
    /// newest rows
    #[arg(long)]
    self_test: bool,
    /// If the self-test passes, write a table that covers this JDK, for --table
    #[arg(long, value_name = "FILE", requires = "self_test")]
    opt_in: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The flags that you run the JVM with, such as its collector
    #[arg(last = true, value_name = "JVM_FLAGS")]
    flags: Vec<OsString>,
}

#[derive(Serialize)]
struct Tested<'a> {
    #[serde(flatten)]
    diagnosis: &'a Diagnosis,
    self_test: &'a [Check],
}

pub fn run(args: Args) -> Result<()> {
    let options = args.files.clone().options()?;
    if args.self_test {
        return test(args, options);
    }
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

fn test(args: Args, mut options: Options) -> Result<()> {
    let java = match &args.subject {
        Some(Target::Pid(_)) => {
            bail!("the self-test may crash its JVM, so it starts one; name a JDK")
        }
        Some(Target::File(home)) => java(Some(home))?,
        None => java(None)?,
    };
    if let Some(file) = args.opt_in.as_ref().filter(|file| file.exists()) {
        bail!("{} exists; name a new file", file.display());
    }
    let (mut table, mut own) = (Table::built_in(), String::new());
    if let Some(path) = &options.table {
        table.overlay(Table::load(path)?);
        own = fs::read_to_string(path)?;
    }
    let covering =
        |jdk: &str| format!("{own}\n[[release]]\nname = \"by self-test\"\njdk = \"{jdk}\"\n");
    // Only an agent that takes any release tells which this is.
    let trial = tempfile::Builder::new().suffix(".toml").tempfile()?;
    fs::write(&trial, covering("8+"))?;
    let users_table = options.table.replace(trial.path().into());
    let release = try_out(&java, &args.flags, &options)?.jvm.release;
    let mut target = table::Target::default();
    target.version = release;
    let is_covered = table.select(&target).release().is_some();
    let text = if is_covered { own.clone() } else { covering(&release.to_string()) };
    fs::write(&trial, &text)?;
    let mut diagnosis = try_out(&java, &args.flags, &options)?;
    diagnosis.jvm.own_table = users_table;

    let working = diagnosis.probes.iter().filter(|probe| probe.works).map(|probe| &*probe.name);
    let probes = Vec::from_iter(working);
    let checks = match probes.contains(&"heap") {
        true => {
            let all = Options::parse(&format!("{options},strict,probes={}", probes.join("+")))?;
            self_test::run(&java, &args.flags, &all)?
        }
        false => {
            vec![Check { name: "the heap probe starts", failure: Some("it is refused".into()) }]
        }
    };
    if args.json {
        output::print_json(&Tested { diagnosis: &diagnosis, self_test: &checks })?;
    } else {
        print(&diagnosis)?;
        print_checks(&checks)?;
    }
    ensure!(
        checks.iter().all(|check| check.failure.is_none()),
        "the tables do not fit JDK {release} with these flags"
    );
    let advice = match &args.opt_in {
        Some(file) => {
            File::create_new(file)
                .and_then(|mut it| it.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", file.display()))?;
            format!(" To use them, give each command `--table {}`.", file.display())
        }
        None if is_covered => String::new(),
        None => " To use them on it, run this again with `--opt-in FILE`.".into(),
    };
    let caution = if is_covered {
        ""
    } else {
        " A new collector may still differ in ways that it does not show."
    };
    let verdict =
        format!("As far as this test can tell, the tables fit JDK {release}.{caution}{advice}");
    output::print(|out| if args.json { Ok(()) } else { writeln!(out, "\n{verdict}") })
}

fn print_checks(checks: &[Check]) -> Result<()> {
    let row = |Check { name, failure }: &Check| match failure {
        Some(why) => ["FAILED".into(), format!("{name}: {why}")],
        None => ["passed".to_owned(), name.to_string()],
    };
    output::print(|out| {
        writeln!(out)?;
        TextTable::of(&Vec::from_iter(checks.iter().map(row))).write(out)
    })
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
        TextTable::of(&rows).write(out)?;
        writeln!(out)?;
        TextTable::of(&probes).write(out)
    })
}
