//! The control channel and its clients, good and bad.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use hookspot::agent::control::protocol::{MAX_REQUEST_BYTES, Request};

use crate::*;

pub fn exchange(stream: &mut UnixStream, bytes: &[u8]) -> String {
    stream.set_read_timeout(Some(common::DEADLINE)).unwrap();
    // The agent may hang up before it has heard us out.
    let _ = stream.write_all(bytes);
    let mut reply = Vec::new();
    let _ = stream.read_to_end(&mut reply);
    String::from_utf8(reply).unwrap()
}

fn await_quiet(jvm: &Jvm) {
    common::wait_for("the clients' threads to end", || {
        (agent_threads(jvm.id()) == ["hookspot-ctl", "hookspot-writer"]).then_some(())
    });
}

#[test]
fn clients_that_hang_flood_or_send_rubbish_do_no_harm() {
    let mut jvm = ready(planted(&any_jdk()).agent("file=a.hks"));
    let (socket, before) = (socket_of(&jvm), descriptors(jvm.id()).len());
    let connect = || UnixStream::connect(&socket).unwrap();
    for (bytes, reply) in [
        (b"\xff\x00GET / HTTP/1.1\r\n".to_vec(), "that is no request"),
        ([b"[".repeat(100_000), b"\n".into()].concat(), "that is no request"),
        (b"{\"protocol\":99,\"request\":\"status\"}\n".into(), "does not know this request"),
        (b"{\"protocol\":1,\"request\":\"dance\"}\n".into(), "does not know this request"),
        (vec![b' '; 2 * MAX_REQUEST_BYTES], "bytes at most"),
    ] {
        assert_has(&exchange(&mut connect(), &bytes), reply);
    }

    let mut silent: Vec<_> = (0..100).map(|_| connect()).collect();
    assert_eq!(named(&json("status", &jvm, &[])["probes"], "heap")["on"], true);
    assert!(agent_threads(jvm.id()).len() <= 2 + 8 + 1);
    for _ in 0..300 {
        let _ = connect().write_all(&Request::Status.to_line());
    }
    jvm.ask("gc");
    command("status", &jvm, &[]);
    // The agent hangs up on each of them by itself.
    silent.iter_mut().for_each(|stream| assert_ne!(exchange(stream, b""), ""));
    await_quiet(&jvm);
    assert!(descriptors(jvm.id()).len() <= before);

    let _hanging = connect();
    jvm.finish().assert_quiet();
    assert_eq!(exact_censuses(&jvm.file("a.hks")).len(), 1);
}

#[test]
fn only_the_jvms_user_and_root_are_served_and_no_port_is_open() {
    let jvm = ready(planted(&any_jdk()).agent(""));
    let socket = socket_of(&jvm);
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    let unix = fs::read_to_string(format!("/proc/{}/net/unix", jvm.id())).unwrap();
    let open = descriptors(jvm.id());
    let sockets: Vec<_> = open.iter().filter_map(|it| it.strip_prefix("socket:[")).collect();
    assert!(!sockets.is_empty());
    sockets
        .iter()
        .for_each(|inode| assert_has(&unix, &format!(" {}", inode.trim_end_matches(']'))));

    if !is_root() {
        return common::note("a client of another user, which needs root");
    }
    // Without the file's mode, the agent's own check must hold.
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o666)).unwrap();
    let stranger = std::thread::spawn(move || {
        // SAFETY: this changes the user of this thread alone, which ends in a moment.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, -1, 54321, -1) }, 0);
        exchange(&mut UnixStream::connect(socket).unwrap(), &Request::Detach.to_line())
    });
    assert_has(&stranger.join().unwrap(), "only the JVM's own user and root");
    command("status", &jvm, &[]);
}

#[test]
fn attach_mends_a_deleted_socket() {
    let jvm = ready(planted(&any_jdk()).agent(""));
    fs::remove_file(socket_of(&jvm)).unwrap();
    assert_has(hookspot(["status", &jvm.pid()]).failure(), "lost its socket");
    command("attach", &jvm, &[]);
    command("status", &jvm, &[]);
    await_quiet(&jvm);
}

#[test]
fn the_agents_threads_block_signals_and_sleep_while_nothing_happens() {
    let mut jvm = ready(planted(&any_jdk()).agent(""));
    let tasks = format!("/proc/{}/task", jvm.id());
    let statuses = || {
        let read = |task| fs::read_to_string(format!("{tasks}/{task}/status")).ok();
        let all = names_in(&tasks).into_iter().filter_map(read);
        all.filter(|status| status.starts_with("Name:\thookspot")).collect::<Vec<_>>()
    };
    let field = |status: &str, key| -> String {
        status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().into()
    };
    let asleep = || {
        Some(statuses())
            .filter(|all| all.len() == 2 && all.iter().all(|it| it.contains("(sleeping)")))
    };
    for status in common::wait_for("the agent to sleep", asleep) {
        let blocked = u64::from_str_radix(&field(&status, "SigBlk:"), 16).unwrap();
        let is_blocked = |signal: i32| blocked >> (signal - 1) & 1 == 1;
        assert!(
            [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT, libc::SIGPROF].into_iter().all(is_blocked)
        );
        assert!(!is_blocked(libc::SIGSEGV) && !is_blocked(libc::SIGRTMAX()));
    }
    let wakings =
        || statuses().iter().map(|it| field(it, "voluntary_ctxt_switches:")).collect::<Vec<_>>();
    // The writer glances at the resident size, but seldom once that stands still.
    common::wait_for("a quiet time", || {
        let before = wakings();
        std::thread::sleep(std::time::Duration::from_secs(3));
        (wakings() == before).then_some(())
    });
    jvm.finish().assert_quiet();
}
