//! Neither a command nor the agent gets a JVM killed by the memory limit of its container.

use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use hookspot::agent::control::protocol::{GraphRequest, Reply, Request, Setup};

use crate::common::{Cgroup, hookspot_command, run, wait_for};
use crate::graphs::{await_departure, complaint, graphs_in, signal};
use crate::*;

const GAVE_WAY: &str = "was nearly reached and the kernel might have killed";
const HUNT: &[&str] = &["hunt", "PID", "--for", "5s"];
/// Enough to take a graph, but not to analyse one of millions of objects, even in files.
const TOO_LITTLE: &str = "--max-memory=13M";
const NO_ROOM: &str = "taking a graph needs about";

/// Most of its heap is untouched, so it grows with what it takes.
fn swelling(jdk: &Jdk, cgroup: &Cgroup, entries: u32) -> Java {
    let flags = ["-XX:+UseG1GC", "-Xms384m", "-Xmx384m", "-Xmn16m", "-XX:TieredStopAtLevel=1"];
    jdk.java("Swelling").flags(flags).args([entries.to_string()]).under(cgroup.launcher())
}

fn proc_file(pid: u32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

fn has_ended(child: &Child) -> bool {
    proc_file(child.id(), "status").contains("zombie")
}

/// In memory, or else in files.
fn megabytes_of(child: &Child) -> u64 {
    let resident =
        |kind| hookspot::memory::resident(format!("/proc/{}", child.id()).as_ref(), &[kind]);
    resident("RssAnon:").max(resident("RssFile:")) >> 20
}

/// A `why` that holds on to its analysis, since nobody reads its answer.
fn stuck_why(cgroup: &Cgroup, graph: &str) -> (Child, PipeReader) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: a plain system call on an open descriptor.
    let capacity = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) };
    writer.write_all(&vec![0; capacity as usize]).unwrap();
    let why = cgroup.hookspot(&["why", graph]).stdout(writer).stderr(Stdio::piped()).spawn();
    let why = why.unwrap();
    let writing = format!("{} 0x1 ", libc::SYS_write);
    wait_for("the answer", || proc_file(why.id(), "syscall").starts_with(&writing).then_some(()));
    (why, reader)
}

#[test]
fn an_analysis_gives_way_to_a_jvm_that_grows_or_else_is_the_kernels_victim() {
    let Some(cgroup) = Cgroup::new(600) else { return };
    let mut jvm = ready(swelling(&any_jdk(), &cgroup, 800_000));
    let graph = jvm.file("a.hkg");
    command("dump", &jvm, &["-o", &graph]);

    let (why, _answer) = stuck_why(&cgroup, &graph);
    cgroup.leave_room(26);
    wait_for("the command to end", || {
        jvm.ask("take 1");
        std::thread::sleep(std::time::Duration::from_millis(20));
        has_ended(&why).then_some(())
    });
    assert_has(&complaint(why), GAVE_WAY);
    assert_eq!(cgroup.kills(), 0);

    cgroup.leave_room(200);
    let (mut why, _answer) = stuck_why(&cgroup, &graph);
    signal(&why, libc::SIGSTOP);
    cgroup.leave_room(4);
    wait_for("the kernel to act", || {
        (jvm.ask("take 1").is_empty() && cgroup.kills() > 0).then_some(())
    });
    assert_eq!(why.wait().unwrap().signal(), Some(libc::SIGKILL));
    jvm.finish().success();
}

/// Asks the agent as a command does that cannot see the JVM's cgroup, and reads only after `meanwhile`.
fn refusal_of_the_agent(jvm: &Jvm, meanwhile: impl FnOnce()) -> String {
    let mut stream = UnixStream::connect(socket_of(jvm)).unwrap();
    stream.write_all(&Request::Graph(Setup::default(), GraphRequest::default()).to_line()).unwrap();
    meanwhile();
    let mut input = BufReader::new(stream);
    loop {
        let mut line = String::new();
        input.read_line(&mut line).unwrap();
        match serde_json::from_str(&line).unwrap() {
            Reply::Bytes(length) => input.read_exact(&mut vec![0; length as usize]).unwrap(),
            Reply::Start | Reply::Progress { .. } => {}
            Reply::Failed(why) => return why,
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_graph_must_fit_in_the_jvms_cgroup_from_start_to_end() {
    let Some(cgroup) = Cgroup::new(600) else { return };
    let mut jvm = ready(swelling(&any_jdk(), &cgroup, 200_000));
    cgroup.leave_room(19);
    let (pid, out) = (jvm.pid(), jvm.file("out"));
    assert_has(hookspot(["why", &pid]).failure(), NO_ROOM);
    assert_has(hookspot(["dump", &pid, "-o", &out]).failure(), NO_ROOM);
    assert!(!proc_file(jvm.id(), "maps").contains("libhookspot"));

    cgroup.leave_room(100);
    command("attach", &jvm, &["--file", &jvm.file("a.hks")]);
    let is_watched = || agent_threads(jvm.id()).contains(&"hookspot-room".into());
    let cancelled = refusal_of_the_agent(&jvm, || {
        wait_for("the graph to begin", || is_watched().then_some(()));
        cgroup.leave_room(15);
        wait_for("the graph to be cancelled", || (!is_watched()).then_some(()));
    });
    assert_has(&cancelled, GAVE_WAY);
    assert_has(&refusal_of_the_agent(&jvm, || ()), NO_ROOM);

    // A command that holds next to nothing still works there.
    cgroup.leave_room(15);
    run(&mut cgroup.hookspot(&["detach", &pid])).success();
    jvm.finish().success();
    assert_eq!(cgroup.kills(), 0);
}

#[test]
fn an_analysis_that_cannot_fit_keeps_its_graph_and_a_pipe_needs_no_room() {
    let Some(cgroup) = Cgroup::new(600) else { return };
    let mut jvm = ready(swelling(&any_jdk(), &cgroup, 1_500_000));
    let (pid, folder) = (jvm.pid(), jvm.file("hunt"));
    command("dump", &jvm, &["-o", &jvm.file("a.hkg")]);
    cgroup.leave_room(80);
    let refusal = run(cgroup.hookspot(&["why", &pid, TOO_LITTLE]).env("TMPDIR", jvm.dir()));
    let line = refusal.failure().split('`').nth(1).unwrap_or_else(|| panic!("{refusal}"));
    let kept = hookspot(line.split(' ').skip(1).chain(["--json"])).json();

    let mut dump =
        cgroup.hookspot(&["dump", &pid, "-o", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    let piped = hookspot_command()
        .args(["why", "-", "--json"])
        .stdin(dump.stdout.take().unwrap())
        .output()
        .unwrap();
    assert!(dump.wait().unwrap().success(), "{piped:?}");
    let piped: serde_json::Value = serde_json::from_slice(&piped.stdout).unwrap();
    let largest =
        |answer: &serde_json::Value| answer["owners"][0]["retained_bytes"].as_u64().unwrap();
    assert!(largest(&kept) > 50_000_000 && largest(&piped) == largest(&kept));

    // It does not first watch for an hour.
    let hunt = run(&mut cgroup.hookspot(&["hunt", &pid, "--for", "1h", "-o", &folder, TOO_LITTLE]));
    assert_has(hunt.failure(), "`hookspot leaks FILE` there; they are in");
    jvm.finish().success();
    assert_eq!(cgroup.kills(), 0);
}

#[test]
fn the_graph_of_a_full_heap_is_written_only_if_the_cgroup_can_spare_it() {
    for (has_agent, room) in [(false, 12), (true, 12), (true, 100)] {
        let Some(cgroup) = Cgroup::new(600) else { return };
        let flags = ["-XX:+UseSerialGC", "-Xms64m", "-Xmx64m", "-Xmn2m", "-XX:+AlwaysPreTouch"];
        let java = any_jdk().java("Swelling").flags(flags).args(["300000"]);
        let java = if has_agent { java.agent("file=a.hks") } else { java };
        let mut jvm = ready(java.flag("-XX:TieredStopAtLevel=1").under(cgroup.launcher()));
        jvm.ask("gc");
        cgroup.leave_room(room);
        jvm.ask("take 28");
        jvm.ask("gc");
        let output = jvm.finish();
        assert!(output.status.success() && cgroup.kills() == 0, "{output}");
        assert_eq!(graphs_in(&jvm).len(), usize::from(room == 100), "{output}");
        assert_eq!(output.stderr.contains(NO_ROOM), has_agent && room == 12, "{output}");
    }
}

#[test]
fn a_jvm_that_the_command_starts_keeps_its_rank() {
    let executable = hookspot_command().get_program().to_owned();
    let jvm = ready(planted(&any_jdk()).under([executable, "run".into()]));
    let rank = |pid| proc_file(pid, "oom_score_adj");
    assert_eq!(rank(jvm.id()), rank(std::process::id()));
}

/// Has the JVM take 170 MB while `commands` are at work, which it can alone. The kernel would choose
/// the JVM, which has their rank, as in a pod that asks for no memory. Gives how many gave way.
fn burst(jdk: &Jdk, commands: &[&[&str]]) -> usize {
    let Some(cgroup) = Cgroup::new(2000) else { return commands.len() };
    let mut jvm = ready(swelling(jdk, &cgroup, 1_500_000));
    fs::write(format!("/proc/{}/oom_score_adj", jvm.id()), "1000").unwrap();
    let (pid, graph) = (jvm.pid(), jvm.file("a.hkg"));
    if commands.iter().any(|words| words[1] == "FILE") {
        command("dump", &jvm, &["-o", &graph]);
    }
    // A hunt needs more to begin.
    cgroup.leave_room(if commands == [HUNT] { 275 } else { 210 });
    let children = Vec::from_iter(commands.iter().map(|words| {
        let target = if words[1] == "FILE" { &graph } else { &pid };
        let mut command = cgroup.hookspot(&[&[words[0], target], &words[2..]].concat());
        command.current_dir(jvm.dir()).stdout(Stdio::null()).stderr(Stdio::piped());
        command.spawn().unwrap()
    }));
    wait_for("an analysis", || {
        let is_large = children.iter().map(megabytes_of).sum::<u64>() > 50;
        (is_large || children.iter().all(has_ended)).then_some(())
    });
    jvm.ask("take 170");
    let ends = children.into_iter().map(|child| child.wait_with_output().unwrap().stderr);
    let gave_way = ends.filter(|said| String::from_utf8_lossy(said).contains(GAVE_WAY)).count();
    await_departure(&jvm);
    jvm.finish().success();
    assert_eq!(cgroup.kills(), 0, "{jdk}: {commands:?}");
    gave_way
}

#[test]
#[ignore = "takes minutes"]
fn a_jvm_that_grows_fast_is_never_killed() {
    let (file, why) = (&["why", "FILE"][..], &["why", "PID"][..]);
    let paging = &["why", "FILE", "--max-memory=100M"][..];
    for jdk in common::releases(&[8, 17, 21, 25, 27]) {
        for commands in [&[][..], &[why], &[file, file], &[paging], &[HUNT]] {
            let runs = if commands.is_empty() { 1 } else { common::setting("RUNS", 10) };
            let gave_way: usize = (0..runs).map(|_| burst(&jdk, commands)).sum();
            println!("{jdk}, {commands:?}: {runs} runs, no kill, {gave_way} gave way");
            let is_large = !commands.is_empty() && commands != [paging];
            assert!(!is_large || gave_way > 0, "the limit was never near");
        }
    }
}
