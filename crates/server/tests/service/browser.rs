//! Drives Chromium through chromedriver.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{TOKEN, send};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let mut command = Command::new("chromedriver");
        let mut driver = command.arg("--port=0").stdout(Stdio::piped()).spawn().expect("chromedriver is installed");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();
        thread::spawn(move || lines.count());

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --no-proxy-server --window-size=1280,900";
        let mut flags: Vec<_> = flags.split(' ').collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium refuses to start as root with its sandbox.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let mut browser = Self { driver, session: format!("http://127.0.0.1:{port}/session") };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("{}/{}", browser.session, session["sessionId"].as_str().unwrap());
        browser.post("/url", json!({ "url": url }));
        browser
    }

    pub fn signed_in(url: &str) -> Self {
        let browser = Self::open(url);
        browser.sees("form", "Sign in");
        browser.keys(&format!("{TOKEN}{ENTER}"));
        browser.sees("#live", "Live");
        browser
    }

    #[track_caller]
    fn post(&self, route: &str, body: Value) -> Value {
        let answer = send("POST", &format!("{}{route}", self.session), &[], body.to_string().as_bytes());
        assert_eq!(answer.status, 200, "{}", answer.text());
        serde_json::from_slice::<Value>(&answer.body).unwrap()["value"].take()
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str, arguments: &[&str]) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": arguments }))
    }

    /// Waits for an element that matches `selector` and has `text` in it, and calls the function `then` with it.
    #[track_caller]
    fn find(&self, selector: &str, text: &str, then: &str) {
        let found =
            "[...document.querySelectorAll(arguments[0])].filter((each) => each.innerText.includes(arguments[1]))";
        for _ in 0..600 {
            if self.evaluate(&format!("{found}.slice(0, 1).map({then}).length"), &[selector, text]) == 1 {
                return;
            }
            thread::sleep(Duration::from_millis(50));
        }
        panic!("no {selector} has {text:?} in {}", self.evaluate("document.body.innerText", &[]));
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        self.find(selector, text, "() => {}");
    }

    /// Focuses a link or a button and presses Enter, so whatever a test does can be done by keyboard.
    #[track_caller]
    pub fn choose(&self, text: &str) {
        self.find("a[href], button", text, "(each) => each.focus()");
        self.keys(ENTER);
    }

    pub fn keys(&self, text: &str) {
        let strokes =
            text.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes.collect::<Value>() });
        self.post("/actions", json!({ "actions": [keyboard] }));
    }

    /// Asserts that no script failed and no policy was broken. An error answer from the API is neither.
    #[track_caller]
    pub fn assert_no_faults(&self) {
        let log = self.post("/se/log", json!({ "type": "browser" }));
        let is_fault = |entry: &&Value| entry["source"] != "network" || !entry["message"].to_string().contains("/v1/");
        assert_eq!(log.as_array().unwrap().iter().find(is_fault), None);
    }

    /// Saves a screenshot in the folder that `TRUEMARK_SCREENSHOTS` names, if it names one.
    pub fn picture(&self, name: &str) {
        let Some(folder) = std::env::var_os("TRUEMARK_SCREENSHOTS") else { return };
        let shot = self.post("/goog/cdp/execute", json!({ "cmd": "Page.captureScreenshot", "params": {} }));
        let png = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&folder).join(name).with_extension("png"), png).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send("DELETE", &self.session, &[], b"");
        self.driver.kill().unwrap();
        self.driver.wait().unwrap();
    }
}
