//! A report in headless Chromium, driven over the DevTools protocol's pipe.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common;

const HELPERS: &str = include_str!("helpers.js");

/// What can be done in any browser.
pub trait Tab {
    /// Loads the report afresh, as a link to it with that fragment would.
    fn open(&mut self, fragment: &str);

    /// Runs the body of an async function, which may use `helpers.js`, once the page is laid out.
    fn run(&mut self, script: &str) -> Value;
}

pub fn write_report(folder: &Path, arguments: &[impl AsRef<OsStr>]) {
    let (mut command, page) = (common::hookspot_command(), folder.join("report.html"));
    common::run(command.arg("report").args(arguments).arg("-o").arg(page)).success();
}

pub struct Browser {
    chromium: Child,
    pipe: BufReader<UnixStream>,
    session: Value,
    calls: u64,
    dir: TempDir,
}

impl Browser {
    /// Opens the report that `hookspot report` makes of these arguments, 1,200 pixels wide.
    pub fn of(arguments: &[impl AsRef<OsStr>]) -> Option<Self> {
        let Some(chromium) = common::which("chromium").or(common::which("chromium-browser")) else {
            common::skip("the report in a browser; install chromium");
            return None;
        };
        let (dir, (ours, theirs)) = (tempfile::tempdir().unwrap(), UnixStream::pair().unwrap());
        ours.set_read_timeout(Some(common::DEADLINE)).unwrap();
        // Chromium reads commands from descriptor 3, and answers on 4.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 3<&0 4<&0 </dev/null"#, "sh"]).arg(chromium);
        command.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update"]);
        command.args(["--remote-debugging-pipe", "--host-resolver-rules=MAP * ~NOTFOUND"]);
        // SAFETY: `geteuid` takes no arguments and cannot fail.
        if unsafe { libc::geteuid() } == 0 {
            command.arg("--no-sandbox");
        }
        command.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let (chromium, pipe) = (command.spawn().unwrap(), BufReader::new(ours));
        drop(command);

        let mut browser = Self { chromium, pipe, session: Value::Null, calls: 0, dir };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        browser.call("Page.enable", json!({}));
        browser.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": HELPERS }));
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.resize(1200);
        browser.report(arguments);
        Some(browser)
    }

    /// Opens another report in its place.
    pub fn report(&mut self, arguments: &[impl AsRef<OsStr>]) {
        write_report(self.dir.path(), arguments);
        self.open("");
    }

    #[track_caller]
    pub fn get(&mut self, expression: &str) -> Value {
        self.run(&format!("return {expression};"))
    }

    pub fn resize(&mut self, width: u32) {
        let screen =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Presses and releases `Tab`, `Enter` or `ArrowDown`.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowDown" => (40, ""),
            _ => panic!("no such key: {key}"),
        };
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            let event =
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses Tab until the focus is on something whose text or name has `wanted`.
    #[track_caller]
    pub fn tab_to(&mut self, wanted: &str) {
        for _ in 0..80 {
            self.press("Tab");
            if self.get("focused()").as_str().unwrap().contains(wanted) {
                assert_eq!(self.get("isInSight(document.activeElement)"), true, "{wanted}");
                return;
            }
        }
        panic!("Tab does not reach {wanted}");
    }

    pub fn type_in(&mut self, text: &str) {
        for letter in text.chars() {
            self.call("Input.insertText", json!({ "text": letter }));
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.send(method, params);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        self.pipe.get_mut().write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.pipe.read_until(0, &mut bytes).expect("Chromium answers");
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let answer: Value = serde_json::from_slice(&bytes).unwrap();
            if answer["id"] == self.calls {
                return answer;
            }
        }
    }
}

impl Tab for Browser {
    fn open(&mut self, fragment: &str) {
        let (folder, load) = (self.dir.path().display(), self.calls);
        let url = format!("file://{folder}/report.html?{load}{fragment}");
        self.call("Page.navigate", json!({ "url": url }));
        let ready = format!("location.search === '?{load}' && document.readyState === 'complete'");
        common::wait_for("the page to load", || {
            let answer = self.send("Runtime.evaluate", json!({ "expression": ready }));
            (answer["result"]["result"]["value"] == true).then_some(())
        });
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> Value {
        let expression = format!(
            "(async () => {{ await settled(); const result = await (async () => {{ {script} }})(); \
             return {{ result, errors }}; }})()"
        );
        let question =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut answer = self.call("Runtime.evaluate", question);
        assert_eq!(answer["result"]["value"]["errors"], json!([]), "{answer:#}");
        answer["result"]["value"]["result"].take()
    }
}

impl Drop for Browser {
    /// Chromium ends, with its children, when its pipe closes.
    fn drop(&mut self) {
        let _ = self.pipe.get_ref().shutdown(std::net::Shutdown::Both);
        if std::thread::panicking() {
            let _ = self.chromium.kill();
        }
        let _ = self.chromium.wait();
    }
}
