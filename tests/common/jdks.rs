//! The JDKs to test on.
//!
//! The matrix is fetched into `~/.cache/hookspot/jdks`, from conda-forge or else Debian unstable.
//! `HOOKSPOT_JDKS=8,21` narrows it and leaves out the machine's own JDKs; `HOOKSPOT_JDKS=all` widens
//! it, and has the costly tests run on every long-term release. A list without the newest long-term
//! release has its later ones stand in for that, so `HOOKSPOT_JDKS=27` runs all that 25 would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::{env, fmt, fs};

use super::{lock, run, skip, which};

const MATRIX: [u32; 7] = [8, 9, 10, 11, 17, 21, 25];
const ALL: [u32; 13] = [8, 9, 10, 11, 17, 20, 21, 22, 23, 24, 25, 26, 27];
const LTS: [u32; 5] = [8, 11, 17, 21, 25];
const NEWEST_LTS: u32 = LTS[LTS.len() - 1];
/// conda-forge has none from here on.
const FIRST_FROM_DEBIAN: u32 = 26;

#[derive(Clone, Debug, PartialEq)]
pub struct Jdk {
    /// Its feature release, such as 21.
    pub release: u32,
    pub home: PathBuf,
}

impl Jdk {
    /// `java`, `javac`, `jcmd` and so on.
    pub fn tool(&self, name: &str) -> PathBuf {
        match super::emulated().filter(|_| name == "java") {
            Some(folder) => folder.join(format!("jdk-{}/bin/java", self.release)),
            None => self.home.join("bin").join(name),
        }
    }

    pub fn libjvm(&self) -> PathBuf {
        let places = ["lib/server/libjvm.so", "jre/lib/amd64/server/libjvm.so"];
        let found = places.iter().map(|place| self.home.join(place)).find(|path| path.exists());
        found.unwrap_or_else(|| panic!("{self} has no libjvm.so"))
    }

    /// The folder with its own C library, if it is a build from Debian unstable.
    pub fn own_libraries(&self) -> Option<PathBuf> {
        let root = folder(&self.release.to_string())
            .canonicalize()
            .ok()
            .filter(|it| self.home.starts_with(it))?;
        (self.release >= FIRST_FROM_DEBIAN).then(|| root.join("usr/lib/x86_64-linux-gnu"))
    }

    /// A copy of a JDK 17 or later, mostly links, whose `libjvm.so` has gone through `change`.
    /// Its path has spaces.
    pub fn altered(&self, change: impl FnOnce(&Path)) -> (Jdk, tempfile::TempDir) {
        let dir = tempfile::Builder::new().prefix("hookspot test jdk ").tempdir().unwrap();
        let depth = if self.home.ends_with("lib/jvm") { 2 } else { 0 };
        let root = self.home.ancestors().nth(depth).unwrap();
        run(Command::new("cp").arg("-rsT").arg(root).arg(dir.path())).success();
        let copy = Jdk { home: dir.path().join(self.home.strip_prefix(root).unwrap()), ..*self };
        // The launcher and the VM each find their home from their own real path.
        for file in ["bin/java", "lib/libjli.so", "lib/server/libjvm.so"] {
            fs::remove_file(copy.home.join(file)).unwrap();
            fs::copy(self.home.join(file), copy.home.join(file)).unwrap();
        }
        change(&copy.libjvm());
        (copy, dir)
    }
}

impl fmt::Display for Jdk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "JDK {} ({})", self.release, self.home.display())
    }
}

/// The matrix and the machine's own JDKs.
pub fn jdks() -> Vec<Jdk> {
    let mut jdks = releases(&chosen());
    if narrowed().is_none() {
        let others: Vec<_> = OWN.iter().filter(|own| !jdks.contains(own)).cloned().collect();
        jdks.extend(others);
    }
    assert!(!jdks.is_empty(), "no JDK was found; install one, or micromamba");
    jdks
}

/// [`jdks`] and the newest release, for the tests that say most about a collector.
pub fn with_newest() -> Vec<Jdk> {
    let mut jdks = jdks();
    let newest = exactly(ALL[ALL.len() - 1]).filter(|it| !jdks.contains(it));
    jdks.extend(newest);
    jdks
}

/// 8, 11, 17, 21 and 25.
pub fn lts() -> Vec<Jdk> {
    releases(&LTS)
}

/// For a costly variation of a test that runs on every JDK: these releases, or all of [`lts`] if
/// `HOOKSPOT_JDKS` is set.
pub fn sample(usual: &[u32]) -> Vec<Jdk> {
    releases(if env::var_os("HOOKSPOT_JDKS").is_some() { &LTS } else { usual })
}

/// Those of these releases that are to be tested and can be had.
pub fn releases(releases: &[u32]) -> Vec<Jdk> {
    let mut all = Vec::from_iter(releases.iter().flat_map(|&release| stand_ins(release)));
    let mut seen = BTreeSet::new();
    all.retain(|&release| seen.insert(release));
    all.into_iter().filter_map(exactly).collect()
}

/// One release or its stand-in.
pub fn jdk(release: u32) -> Option<Jdk> {
    releases(&[release]).pop()
}

fn stand_ins(release: u32) -> Vec<u32> {
    match narrowed() {
        Some(only) if release == NEWEST_LTS && !only.contains(&release) => {
            only.into_iter().filter(|&later| later > release).collect()
        }
        _ => vec![release],
    }
}

/// One release, unless `HOOKSPOT_JDKS` leaves it out or it cannot be had, which is then said.
pub fn exactly(release: u32) -> Option<Jdk> {
    static FOUND: Mutex<BTreeMap<u32, Option<Jdk>>> = Mutex::new(BTreeMap::new());
    if narrowed().is_some_and(|only| !only.contains(&release)) {
        return None;
    }
    let mut found = FOUND.lock().unwrap_or_else(|poison| poison.into_inner());
    let find = || {
        let own = || OWN.iter().find(|own| own.release == release).cloned();
        let jdk = fetch(release).or_else(|why| own().ok_or(why));
        jdk.map_err(|why| skip(&format!("JDK {release}: {why}"))).ok()
    };
    found.entry(release).or_insert_with(find).clone()
}

/// JDK 8, if it can be had, whichever releases are tested. It compiles for all of them.
pub(super) fn java_8() -> Option<&'static Jdk> {
    static FOUND: LazyLock<Option<Jdk>> = LazyLock::new(|| fetch(8).ok());
    FOUND.as_ref()
}

/// An early update of JDK 17, whose collectors differ from the later ones'. It is fetched on first use.
pub fn early_17() -> Option<Jdk> {
    exactly(17)?;
    fetch_version(17, "17.0.3").map_err(|why| skip(&format!("JDK 17.0.3: {why}"))).ok()
}

fn narrowed() -> Option<Vec<u32>> {
    let list = env::var("HOOKSPOT_JDKS").ok().filter(|list| !matches!(list.trim(), "" | "all"))?;
    let release = |text: &str| text.trim().parse().expect("HOOKSPOT_JDKS is `all` or like `8,21`");
    Some(list.split(',').map(release).collect())
}

fn chosen() -> Vec<u32> {
    let all = env::var("HOOKSPOT_JDKS").is_ok_and(|list| list.trim() == "all");
    narrowed().unwrap_or(if all { ALL.into() } else { MATRIX.into() })
}

fn folder(version: &str) -> PathBuf {
    env::home_dir().expect("a home directory").join(format!(".cache/hookspot/jdks/{version}"))
}

/// The package's record is written last, so a download that was cut short does not count.
fn cached(release: u32, version: &str) -> Option<Jdk> {
    let folder = folder(version);
    let mut records = fs::read_dir(folder.join("conda-meta")).ok()?.flatten();
    records.find(|record| record.file_name().to_string_lossy().starts_with("openjdk-"))?;
    let home = [folder.join("lib/jvm"), folder].into_iter().find(|home| is_jdk(home))?;
    Some(Jdk { release, home })
}

fn fetch(release: u32) -> Result<Jdk, String> {
    fetch_version(release, &release.to_string())
}

fn fetch_version(release: u32, version: &str) -> Result<Jdk, String> {
    let folder = folder(version);
    let _lock = lock(&folder);
    if release >= FIRST_FROM_DEBIAN {
        return fetch_from_debian(release, &folder);
    } else if let Some(jdk) = cached(release, version) {
        return Ok(jdk);
    }
    let micromamba = which("micromamba").ok_or("install micromamba to have it fetched")?;
    let _ = fs::remove_dir_all(&folder);
    let output = Command::new(micromamba)
        .args(["create", "-y", "-p"])
        .arg(&folder)
        .args(["-c", "conda-forge", "--no-deps", &format!("openjdk={version}")])
        .output()
        .map_err(|error| format!("cannot run micromamba: {error}"))?;
    cached(release, version)
        .ok_or(format!("micromamba failed: {}", String::from_utf8_lossy(&output.stderr)))
}

fn fetch_from_debian(release: u32, folder: &Path) -> Result<Jdk, String> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/fetch-debian-jdk");
    let output = Command::new(script).args([&release.to_string(), "amd64"]).arg(folder).output();
    let output = output.map_err(|error| format!("cannot run {script}: {error}"))?;
    let home = folder.join("jdk").canonicalize();
    home.map(|home| Jdk { release, home }).or(Err(String::from_utf8_lossy(&output.stderr).into()))
}

fn is_jdk(home: &Path) -> bool {
    ["bin/java", "bin/javac", "bin/jcmd"].iter().all(|tool| home.join(tool).is_file())
}

/// The JDKs from `JAVA_HOME`, `PATH` and `/usr/lib/jvm` that hookspot has tables for.
static OWN: LazyLock<Vec<Jdk>> = LazyLock::new(|| {
    let on_path = which("javac").and_then(|javac| javac.canonicalize().ok());
    let installed = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten();
    let mut homes: Vec<_> = (installed.map(|entry| entry.path()))
        .chain(env::var_os("JAVA_HOME").map(PathBuf::from))
        .chain(on_path.and_then(|javac| Some(javac.parent()?.parent()?.into())))
        .filter_map(|home| home.canonicalize().ok().filter(|home| is_jdk(home)))
        .collect();
    homes.sort();
    homes.dedup();
    let jdks = homes.into_iter().filter_map(|home| Some(Jdk { release: release_of(&home)?, home }));
    jdks.filter(|jdk| (ALL[0]..=ALL[ALL.len() - 1]).contains(&jdk.release)).collect()
});

fn release_of(home: &Path) -> Option<u32> {
    let output = Command::new(home.join("bin/java")).arg("-fullversion").output().ok()?;
    let text = String::from_utf8_lossy(&output.stderr);
    let version = text.split('"').nth(1)?;
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
