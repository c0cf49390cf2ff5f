//! JVMs in namespaces of their own.

use std::process::Command;

use crate::common::{agent_path, run};
use crate::*;

/// Gives the JVM a private `/tmp` with the JDK and program in it, and hides our library. It runs as
/// pid 1, in a folder that it cannot write in. `$LAST` is run before it starts.
const CONTAINER: &str = r#"
    set -e
    mkdir new && mount -t tmpfs tmpfs new && mkdir new/jdk new/classes
    mount --rbind "$JDK" new/jdk && mount --rbind "$CLASSES" new/classes
    cp "$LIBRARY" new/agent.so
    mount -t tmpfs tmpfs "$(dirname "$LIBRARY")"
    mount -t tmpfs tmpfs /var/tmp
    mount --rbind new /tmp && cd /proc
    $LAST
    exec $AS_USER /tmp/jdk/bin/java -XX:+UseG1GC -Xmx64m $FLAGS -cp /tmp/classes Planted
"#;

/// Only root can give a JVM another user, who cannot read a C library in root's home.
fn has_other_user(jdk: &Jdk) -> bool {
    is_root() && jdk.own_libraries().is_none()
}

/// The JVM, and its pid outside.
fn contained(jdk: &Jdk, configure: impl FnOnce(Java) -> Java) -> Option<(Jvm, String)> {
    let mut unshare = vec!["unshare", "--mount", "--pid", "--net", "--kill-child", "--mount-proc"];
    unshare.extend((!is_root()).then_some("--map-root-user"));
    if !Command::new(unshare[0])
        .args(&unshare[1..])
        .arg("true")
        .status()
        .is_ok_and(|it| it.success())
    {
        common::skip("containers, as this user cannot make namespaces");
        return None;
    } else if !has_other_user(jdk) {
        common::note("a container with another user, which needs root and a JDK that can be moved");
    }
    // conda's JDKs need the libraries two folders up.
    let root =
        if jdk.home.ends_with("lib/jvm") { jdk.home.join("../..") } else { jdk.home.clone() };
    let user = "setpriv --reuid 54321 --regid 54322 --clear-groups --pdeathsig keep";
    let java = (planted(jdk).launcher(unshare.iter().chain(&["sh", "-c", CONTAINER, "sh"])))
        .env("JDK", root)
        .env("CLASSES", jdk.classes("Planted"))
        .env("LIBRARY", agent_path())
        .env("AS_USER", if has_other_user(jdk) { user } else { "" });
    let jvm = ready(configure(java));
    let children = run(Command::new("sh")
        .arg("-c")
        .arg(format!("grep -l '^PPid:.{}$' /proc/[0-9]*/status 2>/dev/null", jvm.id())));
    Some((jvm, children.stdout.split('/').nth(2).unwrap().into()))
}

#[test]
fn attach_brings_the_library_into_a_container() {
    for (jdk, last) in old_and_new().into_iter().zip(["", "mount -o remount,noexec,bind /tmp"]) {
        let Some((mut jvm, pid)) = contained(&jdk, |java| java.env("LAST", last)) else { return };
        let tmp = format!("/proc/{pid}/root/tmp");
        for round in 0..2 {
            let census = hookspot(["snapshot", &pid, "--json"]).json();
            assert_eq!(named(&census["classes"], "Planted$Seed")["instances"], SEEDS);
            let status = hookspot(["status", &pid, "--json"]).json();
            assert_eq!(
                status["recording"],
                ["/tmp/hookspot-1.hks", "/tmp/hookspot-1.1.hks"][round]
            );
            assert_eq!(exact_censuses(status["recording_here"].as_str().unwrap()).len(), 1);
            hookspot(["detach", &pid]).success();
        }

        // The table is on the host only.
        let table = jvm.file("own.toml");
        fs::write(&table, "[[hook]]\nname = 'gc'\nfunction = 'JVM_GC'\n").unwrap();
        hookspot(["attach", &pid, "--probes", "none", "--table", &table]).success();
        jvm.ask("gc");
        assert_eq!(named(&hookspot(["hooks", &pid, "--json"]).json()["hooks"], "gc")["hits"], 1);
        hookspot(["detach", &pid]).success();

        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        assert_eq!(
            maps.lines().filter(|it| it.contains("r-xp") && it.contains("libhookspot")).count(),
            1
        );
        let mut left = names_in(&tmp);
        left.retain(|name| {
            !name.ends_with(".hks") && (name.contains("hookspot") || name.contains("attach"))
        });
        assert_eq!(left, [""; 0]);
        jvm.finish().assert_quiet();
    }
}

#[test]
fn a_read_only_tmp_stops_attach_but_not_the_control_channel() {
    let read_only = |java: Java| java.env("LAST", "mount -o remount,ro,bind /tmp");
    let Some((mut jvm, pid)) = contained(&any_jdk(), read_only) else { return };
    assert_has(hookspot(["attach", &pid]).failure(), "/tmp cannot be written");
    jvm.finish().assert_quiet();

    // The socket is then abstract, and only root can enter the network namespace.
    if is_root() {
        let agent = "-agentpath:/tmp/agent.so=file=/var/tmp/a.hks";
        let (mut jvm, pid) =
            contained(&any_jdk(), |java| read_only(java).env("FLAGS", agent)).unwrap();
        let census = hookspot(["snapshot", &pid, "--json"]).json();
        assert_eq!(named(&census["classes"], "Planted$Seed")["instances"], SEEDS);
        jvm.finish().assert_quiet();
    }
}
