//! Installing: the agent's path, completions, man pages, `cargo install` and the release archive.

use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::process::Command;

use crate::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn into(folder: &Path) -> common::Output {
    common::run(common::hookspot_command().args(["agent-path", "--into"]).arg(folder))
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn private_folder() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    chmod(dir.path(), 0o700);
    dir
}

/// Checks that a JVM takes a census with this library, given by flag and preloaded.
fn assert_loads(library: &str) {
    let flagged = planted(&any_jdk()).flag(format!("-agentpath:{library}=file=a.hks"));
    let preloaded = planted(&any_jdk()).env("LD_PRELOAD", library);
    for java in [flagged, preloaded.env("HOOKSPOT_OPTIONS", "file=a.hks")] {
        let mut jvm = java.args(["gc"]).start();
        jvm.finish().assert_quiet();
        assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
    }
}

#[test]
fn agent_path_gives_a_library_that_loads() {
    assert_loads(hookspot(["agent-path"]).success().trim_end());
    let dir = private_folder();
    let folder = dir.path().join("new/lib");
    let library = into(&folder).success().trim_end().to_owned();
    assert_eq!(Path::new(&library), folder.join("libhookspot.so"));

    // One that was left open to others, or changed, is replaced and not trusted.
    let original = fs::read(&library).unwrap();
    chmod(Path::new(&library), 0o666);
    into(&folder).success();
    assert_eq!(fs::metadata(&library).unwrap().permissions().mode() & 0o777, 0o555);
    chmod(Path::new(&library), 0o644);
    fs::write(&library, "swapped").unwrap();
    into(&folder).success();
    assert!(fs::read(&library).unwrap() == original);
    assert_eq!(names_in(&folder), ["libhookspot.so"]);
    assert_loads(&library);
}

#[test]
fn the_library_is_not_put_where_another_user_could_swap_it() {
    let dir = private_folder();
    let (shared, link) = (dir.path().join("shared"), dir.path().join("link"));
    fs::create_dir(&shared).unwrap();
    symlink(&shared, &link).unwrap();
    for mode in [0o777, 0o775] {
        chmod(&shared, mode);
        for folder in [&shared, &shared.join("below"), &link] {
            assert_has(into(folder).failure(), "other users can write to");
        }
    }
    assert_eq!(names_in(&shared), [""; 0]);
    if !is_root() {
        return common::note("a folder of another user, which takes root to make");
    }
    chmod(&shared, 0o755);
    chown(&shared, Some(4242), None).unwrap();
    assert_has(into(&shared.join("below")).failure(), "belongs to user 4242");
}

#[test]
fn completions_and_man_pages_cover_the_commands_and_their_flags() {
    let dir = tempfile::tempdir().unwrap();
    let script = dir.path().join("hookspot.bash");
    fs::write(&script, hookspot(["completions", "bash"]).success()).unwrap();
    let complete = ". \"$0\"; COMP_WORDS=(hookspot snapshot --al); COMP_CWORD=2; \
                    _hookspot hookspot --al snapshot; echo \"${COMPREPLY[@]}\"";
    let completed = common::run(Command::new("bash").args(["-c", complete]).arg(script));
    assert_eq!(completed.success(), "--allow-pause\n");

    hookspot(["man", dir.path().to_str().unwrap()]).success();
    let page = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    assert_has(&page("hookspot.1"), "hookspot\\-snapshot(1)");
    assert_has(&page("hookspot-snapshot.1"), "allow\\-pause");
}

/// Runs a build, which has no deadline.
fn build(command: &mut Command) {
    let status = command.env_remove("HOOKSPOT_EMBED_AGENT").status().unwrap();
    assert!(status.success(), "{command:?}");
}

/// Runs `demo`, `run`, `snapshot` and `agent-path` of an executable, for a user whose home is `home`.
fn assert_works(executable: &Path, home: &Path) {
    let run = |arguments: &[&str]| {
        let mut command = Command::new(executable);
        command.args(arguments).env("HOME", home).env_remove("XDG_DATA_HOME");
        common::run(command.env("JAVA_HOME", any_jdk().home)).success().to_owned()
    };
    assert_has(&run(&["demo"]), "Shop.");
    assert_loads(run(&["agent-path"]).trim_end());
    assert_has(&run(&["snapshot", &ready(planted(&any_jdk())).pid()]), "Planted$Seed");

    let launcher = [executable.to_str().unwrap(), "run", "--file", "a.hks", "--"];
    let mut jvm = planted(&any_jdk()).under(launcher).env("HOME", home).args(["gc"]).start();
    jvm.finish().assert_quiet();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
}

#[test]
#[ignore = "makes three release builds of the last commit"]
fn cargo_install_needs_no_checkout_afterwards() {
    let dir = private_folder();
    let (checkout, target) = (dir.path().join("checkout"), dir.path().join("target"));
    let cargo = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(dir.path()).env("CARGO_TARGET_DIR", &target);
        // How the agent gets into the executable does not depend on this, and it halves the time.
        cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_PROFILE_AGENT_LTO", "false");
        cargo
    };
    build(Command::new("git").args(["clone", "-q", ROOT]).arg(&checkout));
    build(cargo().args(["package", "--no-verify"]).current_dir(&checkout));
    let name = concat!("hookspot-", env!("CARGO_PKG_VERSION"));
    let packaged = target.join(format!("package/{name}.crate"));
    build(Command::new("tar").arg("-xf").arg(packaged).current_dir(dir.path()));

    let url = format!("file://{}", checkout.display());
    let ways = [
        ("from-path", ["--path", "checkout", "--locked"]),
        ("from-git", ["--git", &url, "hookspot"]),
        ("from-crate", ["--path", name, "--locked"]),
    ];
    for (root, source) in ways {
        build(cargo().args(["install", "--root", root]).args(source));
    }
    [checkout, target, dir.path().join(name)].iter().for_each(|it| fs::remove_dir_all(it).unwrap());
    for (root, _) in ways {
        let root = dir.path().join(root);
        assert_eq!(names_in(root.join("bin")), ["hookspot"]);
        assert_works(&root.join("bin/hookspot"), &root);
        assert_eq!(names_in(root.join(".local/share/hookspot")).len(), 1);
    }
    // A service's user often has no home to write to.
    assert_works(&dir.path().join("from-path/bin/hookspot"), Path::new("/proc/none"));
}

#[test]
#[ignore = "makes a release build, and fetches glibc 2.17"]
fn the_release_archive_works_on_glibc_2_17() {
    build(Command::new(format!("{ROOT}/scripts/release")).arg("x86_64"));
    let (dir, name) =
        (private_folder(), concat!("hookspot-", env!("CARGO_PKG_VERSION"), "-x86_64-linux"));
    let archive = format!("{ROOT}/target/dist/{name}.tar.gz");
    build(Command::new("tar").args(["-xf", &archive]).current_dir(dir.path()));
    let folder = dir.path().join(name);
    assert_works(&folder.join("hookspot"), dir.path());
    assert_eq!(names_in(dir.path()), [name], "the library beside the executable was not used");

    // The launcher finds its JDK by its own path, so a copy of it is given the old loader.
    let Some(jdk) = common::jdk(21) else { return };
    let glibc = std::env::home_dir().unwrap().join(".cache/hookspot/glibc-2.17");
    let libraries = glibc.join("x86_64-conda-linux-gnu/sysroot/lib64");
    let (old, _dir) = jdk.altered(|_| {});
    let mut patchelf = Command::new(glibc.join("bin/patchelf"));
    patchelf.arg("--set-interpreter").arg(libraries.join("ld-linux-x86-64.so.2"));
    build(patchelf.arg(old.tool("java")));
    let flag = format!("-agentpath:{}/libhookspot.so=file=a.hks,strict", folder.display());
    let path = std::env::join_paths([&libraries, &glibc.join("lib")]).unwrap();
    let mut jvm = ready(planted(&old).env("LD_LIBRARY_PATH", path).flag(flag));
    assert_has(&fs::read_to_string(format!("/proc/{}/maps", jvm.id())).unwrap(), "libc-2.17.so");
    command("enable", &jvm, &["touched", "compiles", "inline-caches"]);
    jvm.ask("gc");
    command("snapshot", &jvm, &["--detail", "holders"]);
    jvm.finish().assert_quiet();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 2);
}
