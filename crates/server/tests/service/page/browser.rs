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

use crate::support::send;

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

pub const DESKTOP: (u32, u32) = (1280, 900);
pub const PHONE: (u32, u32) = (375, 740);
const MATCHES: &str =
    "[...document.querySelectorAll(arguments[0])].filter((each) => each.innerText.includes(arguments[1]))";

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

    pub fn sign_in(&self, token: &str) {
        self.sees("form", "Sign in");
        self.keys(&format!("{token}{ENTER}"));
        self.sees("#live", "Live");
    }

    /// Goes to the route in a URL's fragment, and returns once the page has heard of it.
    pub fn go(&self, route: &str) {
        let heard = "location.hash === `#${arguments[0]}` || new Promise((done) => {
            addEventListener('hashchange', () => done(), { once: true });
            location.hash = arguments[0];
        })";
        self.evaluate(heard, &[route]);
    }

    /// The routes in the tab's history.
    pub fn visited(&self) -> Vec<String> {
        let routes = self.evaluate("navigation.entries().map(({ url }) => new URL(url).hash.slice(1))", &[]);
        serde_json::from_value(routes).unwrap()
    }

    pub fn back(&self) {
        self.evaluate("history.back()", &[]);
    }

    /// Sends a command of the DevTools protocol.
    #[track_caller]
    pub fn command(&self, name: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": name, "params": parameters }))
    }

    pub fn resize(&self, (width, height): (u32, u32)) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.command("Emulation.setDeviceMetricsOverride", metrics);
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

    /// Waits for `expression` to be true. The bound is only there to end a test that would hang.
    #[track_caller]
    pub fn until(&self, expression: &str, arguments: &[&str]) {
        for _ in 0..600 {
            if self.evaluate(&format!("Boolean({expression})"), arguments) == true {
                return;
            }
            thread::sleep(Duration::from_millis(100));
        }
        panic!("never {expression} with {arguments:?} in {:.3000}", self.text("body"));
    }

    /// Waits for an element that matches `selector` and has `text` in it, and calls the function `then` with it.
    #[track_caller]
    pub fn find(&self, selector: &str, text: &str, then: &str) {
        self.until(&format!("{MATCHES}.slice(0, 1).map({then}).length"), &[selector, text]);
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        self.find(selector, text, "() => {}");
    }

    /// Waits until no element that matches `selector` has `text` in it.
    #[track_caller]
    pub fn lacks(&self, selector: &str, text: &str) {
        self.until(&format!("!{MATCHES}.length"), &[selector, text]);
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.evaluate("document.querySelectorAll(arguments[0]).length", &[selector]).as_u64().unwrap()
    }

    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        self.evaluate("document.querySelector(arguments[0]).innerText", &[selector]).as_str().unwrap().into()
    }

    /// Focuses the link or button with exactly this text and presses Enter, so whatever a test does can be done by
    /// keyboard.
    #[track_caller]
    pub fn choose(&self, text: &str) {
        self.lacks("main[aria-busy=true]", "");
        let scope = "(document.querySelector('dialog') ?? document)";
        let found = format!(
            "[...{scope}.querySelectorAll('a[href], button')].filter((each) => each.innerText.trim() === arguments[0])"
        );
        self.until(&format!("{found}.slice(0, 1).map((each) => each.focus()).length"), &[text]);
        self.keys(ENTER);
    }

    /// Types over what is in a field.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.lacks("main[aria-busy=true]", "");
        self.find(selector, "", "(field) => { field.focus(); field.select(); }");
        self.keys(&text.replace('\n', ENTER));
    }

    /// Types at the very end of a field.
    pub fn append(&self, selector: &str, text: &str) {
        self.find(selector, "", "(field) => { field.focus(); field.setSelectionRange(1e9, 1e9); }");
        self.keys(&text.replace('\n', ENTER));
    }

    /// Moves the mouse onto an element and holds its button down.
    pub fn press(&self, selector: &str) {
        let element = self.evaluate("document.querySelector(arguments[0])", &[selector]);
        let onto = json!({ "type": "pointerMove", "origin": element, "x": 0, "y": 0 });
        self.mouse(json!([onto, { "type": "pointerDown", "button": 0 }]));
    }

    pub fn release(&self) {
        self.mouse(json!([{ "type": "pointerUp", "button": 0 }]));
    }

    fn mouse(&self, actions: Value) {
        self.post("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }));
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
        let is_fault = |entry: &&Value| {
            entry["source"] != "network"
                || !["/v1/", "/healthz"].iter().any(|route| entry["message"].to_string().contains(route))
        };
        assert_eq!(log.as_array().unwrap().iter().find(is_fault), None);
    }

    /// Asserts that at a phone's width nothing scrolls sideways or is cut off.
    #[track_caller]
    pub fn assert_fits_a_phone(&self, name: &str) {
        self.picture(&format!("{name}-wide"));
        self.resize(PHONE);
        self.picture(&format!("{name}-narrow"));
        let too_wide = "[...document.querySelectorAll('html, .card, dialog, .body, pre')]
            .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML.slice(0, 80))";
        assert_eq!(self.evaluate(too_wide, &[]), json!([]), "in {name}");
        self.resize(DESKTOP);
    }

    /// Saves a light and a dark screenshot in the folder that `TRUEMARK_SCREENSHOTS` names, if it names one.
    fn picture(&self, name: &str) {
        let Some(folder) = std::env::var_os("TRUEMARK_SCREENSHOTS") else { return };
        for scheme in ["dark", "light"] {
            let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
            self.command("Emulation.setEmulatedMedia", json!({ "features": features }));
            let shot = self.command("Page.captureScreenshot", json!({}));
            let png = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}-{scheme}.png")), png).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send("DELETE", &self.session, &[], b"");
        self.driver.kill().unwrap();
        self.driver.wait().unwrap();
    }
}
