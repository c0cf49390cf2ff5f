//! Control clients that begin well and then misbehave. `tests/control` has those that never do.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use hookspot::agent::control::protocol::{Request, Setup};
use hookspot::agent::control::socket;

use crate::*;

fn connect(jvm: &Jvm) -> UnixStream {
    let name = socket::name(Path::new(&format!("/proc/{}", jvm.id())), jvm.id());
    let stream = UnixStream::connect(Path::new("/tmp").join(name)).unwrap();
    stream.set_read_timeout(Some(common::DEADLINE)).unwrap();
    stream
}

#[test]
fn clients_that_drip_or_vanish_do_not_disturb_the_recording() {
    let mut jvm = ready(churn(&any_jdk(), ""));
    let mut dripping = connect(&jvm);
    let snapshot = Request::Snapshot { detail: None, allow_pause: false };
    let rubbish = Setup { options: "\0=\\,".repeat(9), table: Some("[".repeat(100_000)) };
    let switch = Request::Switch { name: "x".repeat(1 << 20), on: false };
    let requests = [snapshot, Request::Hooks, Request::Doctor(rubbish), switch, Request::Flush];
    for request in requests.iter().cycle().take(40) {
        // The agent may be busy, and hang up first.
        let _ = connect(&jvm).write_all(&request.to_line());
    }
    // A byte now and then does not extend a client's time.
    wait_for("the agent to hang up", || {
        jvm.ask("gc");
        dripping.write_all(b" ").err()
    });
    let _ = dripping.read_to_end(&mut Vec::new());
    collect(&mut jvm);
    assert_eq!(survives(&mut jvm), [""; 0]);
    assert!(whole_censuses(jvm.file("a.hks")).len() > 2);
}
