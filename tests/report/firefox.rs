//! A report in headless Firefox, driven over Marionette on loopback.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::{Tab, write_report};
use crate::common;

const HELPERS: &str = include_str!("helpers.js");
/// It listens on a free port, and has no dealings with the network.
const PREFERENCES: &str = r#"
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("app.update.auto", false);
user_pref("app.update.disabledForTesting", true);
user_pref("app.normandy.enabled", false);
user_pref("extensions.update.enabled", false);
user_pref("extensions.systemAddon.update.enabled", false);
user_pref("media.gmp-manager.updateEnabled", false);
user_pref("browser.safebrowsing.update.enabled", false);
user_pref("browser.region.update.enabled", false);
user_pref("browser.newtabpage.enabled", false);
user_pref("browser.startup.page", 0);
user_pref("dom.push.connection.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("datareporting.usage.uploadEnabled", false);
user_pref("toolkit.telemetry.enabled", false);
user_pref("toolkit.telemetry.unified", false);
"#;

/// Ends Firefox, whose children follow it.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Firefox {
    _process: Process,
    socket: BufReader<TcpStream>,
    calls: u64,
    dir: TempDir,
}

impl Firefox {
    /// Opens the report that `hookspot report` makes of these arguments, 1,200 pixels wide.
    pub fn of(arguments: &[impl AsRef<OsStr>]) -> Option<Self> {
        let Some(firefox) = common::which("firefox-esr") else {
            common::skip("the report in Firefox; install firefox-esr");
            return None;
        };
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("user.js"), PREFERENCES).unwrap();
        let mut command = Command::new(firefox);
        command.args(["--headless", "--marionette", "--no-remote", "--profile"]).arg(dir.path());
        command.envs([("MOZ_HEADLESS_WIDTH", "1200"), ("MOZ_HEADLESS_HEIGHT", "900")]);
        command.env("MOZ_CRASHREPORTER_DISABLE", "1").env("HOME", dir.path());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let process = Process(command.spawn().unwrap());
        write_report(dir.path(), arguments);
        let port: u16 = common::wait_for("Firefox to listen", || {
            std::fs::read_to_string(dir.path().join("MarionetteActivePort"))
                .ok()?
                .trim()
                .parse()
                .ok()
        });
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(common::DEADLINE)).unwrap();
        let mut firefox = Self { _process: process, socket: BufReader::new(socket), calls: 0, dir };
        let _greeting = firefox.receive();
        firefox.call("WebDriver:NewSession", json!({}));
        firefox.call("WebDriver:SetWindowRect", json!({ "width": 1200, "height": 900 }));
        firefox.open("");
        Some(firefox)
    }

    #[track_caller]
    fn call(&mut self, command: &str, parameters: Value) -> Value {
        let mut answer = self.send(command, parameters);
        assert!(answer[2].is_null(), "{command}: {answer:#}");
        answer[3].take()
    }

    fn send(&mut self, command: &str, parameters: Value) -> Value {
        self.calls += 1;
        let message = json!([0, self.calls, command, parameters]).to_string();
        self.socket.get_mut().write_all(format!("{}:{message}", message.len()).as_bytes()).unwrap();
        self.receive()
    }

    /// A message is its length, a colon, and JSON.
    fn receive(&mut self) -> Value {
        let mut length = Vec::new();
        self.socket.read_until(b':', &mut length).expect("Firefox answers");
        assert_eq!(length.pop(), Some(b':'), "Firefox has ended");
        let length = String::from_utf8(length).unwrap().parse().unwrap();
        serde_json::from_reader((&mut self.socket).take(length)).unwrap()
    }
}

impl Tab for Firefox {
    fn open(&mut self, fragment: &str) {
        let (folder, load) = (self.dir.path().display(), self.calls);
        let url = format!("file://{folder}/report.html?{load}{fragment}");
        self.call("WebDriver:Navigate", json!({ "url": url }));
        // That may return while the old page is still there.
        let ready =
            format!("return location.search === '?{load}' && document.readyState === 'complete'");
        common::wait_for("the page to load", || {
            let answer =
                self.send("WebDriver:ExecuteScript", json!({ "script": ready, "args": [] }));
            (answer[3]["value"] == true).then_some(())
        });
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> Value {
        let script = format!(
            "{HELPERS} return (async () => {{ await settled(); const result = await (async () => {{ {script} }})(); \
             return {{ result, errors }}; }})();"
        );
        let mut answer =
            self.call("WebDriver:ExecuteScript", json!({ "script": script, "args": [] }));
        assert_eq!(answer["value"]["errors"], json!([]), "{answer:#}");
        answer["value"]["result"].take()
    }
}
