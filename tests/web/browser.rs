//! Headless Chromium, driven through chromedriver.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{self, Process, tool, wait_until};

/// A name for this machine that the browser does not take for a secure origin.
pub const PLAIN_HOST: &str = "natsleuth.test";
const CONTROL: &str = "\u{e009}";

const QUIETLY: [&str; 9] = [
    "--headless",
    "--window-size=1024,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
];

pub struct Browser {
    session: String,
    _driver: Process,
    profile: TempDir,
}

impl Browser {
    /// `None`, as for any missing tool, if the test is to be skipped.
    pub fn start() -> Option<Self> {
        let (chromium, chromedriver) = (tool("chromium")?, tool("chromedriver")?);
        let driver = Process::spawn(Command::new(chromedriver).arg("--port=0"));
        let port = wait_until(|| {
            let output = driver.stdout();
            Some(output.split_once("successfully on port ")?.1.split('.').next()?.to_owned())
        });
        let sessions = format!("http://127.0.0.1:{}/session", port.expect("chromedriver's port"));

        let profile = TempDir::new().unwrap();
        let mut args = Vec::from(QUIETLY.map(String::from));
        args.push(format!("--user-data-dir={}", profile.path().display()));
        args.push(format!("--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1"));
        // Chromium's sandbox refuses to run as root.
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let prefs = json!({"download.default_directory": profile.path()});
        let wanted = json!({
            "goog:chromeOptions": {"binary": chromium, "args": args, "prefs": prefs},
            "goog:loggingPrefs": {"browser": "WARNING"},
        });
        let created = post(&sessions, json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("{sessions}/{}", created["sessionId"].as_str().unwrap());
        Some(Self { session, _driver: driver, profile })
    }

    fn command(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each visible element that the selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)");
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    /// Waits until one of the selector's elements shows `text`, and returns which.
    pub fn expect(&self, selector: &str, text: &str) -> usize {
        let found = wait_until(|| self.texts(selector).iter().position(|it| it.contains(text)));
        found.unwrap_or_else(|| {
            let shown = self.evaluate("document.body.innerText");
            panic!("no {text:?} in {selector}; the page shows {shown}; it logged {}", self.log())
        })
    }

    /// Waits until the selector's elements show exactly these texts, in any order.
    pub fn expect_all(&self, selector: &str, texts: &[&str]) {
        let mut wanted = texts.to_vec();
        wanted.sort_unstable();
        let shown = || {
            let mut shown = self.texts(selector);
            shown.sort_unstable();
            shown
        };
        wait_until(|| (shown() == wanted).then_some(()));
        assert_eq!(shown(), wanted, "in {selector}; the page logged {}", self.log());
    }

    fn element(&self, selector: &str, text: &str) -> Value {
        let position = self.expect(selector, text);
        self.command("elements", json!({"using": "css selector", "value": selector}))[position]
            .take()
    }

    pub fn click(&self, selector: &str, text: &str) {
        let element = self.element(selector, text);
        let id = element.as_object().unwrap().values().next().unwrap();
        self.command(&format!("element/{}/click", id.as_str().unwrap()), json!({}));
    }

    /// Leaves the pointer on an element.
    pub fn point_at(&self, selector: &str, text: &str) {
        let origin = self.element(selector, text);
        let moves = [json!({"type": "pointerMove", "origin": origin, "x": 0, "y": 0})];
        self.command(
            "actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": moves}]}),
        );
    }

    /// Where the first of the selector's elements with `text` is, from the top of the window.
    pub fn top_of(&self, selector: &str, text: &str) -> i64 {
        let script = "return Math.round(arguments[0].getBoundingClientRect().top)";
        let args = [self.element(selector, text)];
        self.command("execute/sync", json!({"script": script, "args": args})).as_i64().unwrap()
    }

    /// Puts the words in the filter at once, which is quicker than typing them.
    pub fn filter(&self, words: &str) {
        let script = "const search = document.getElementById('search'); search.blur(); \
            search.value = arguments[0]; search.dispatchEvent(new Event('input'))";
        self.command("execute/sync", json!({"script": script, "args": [words]}));
        wait_until(|| (!self.texts("#waiting").concat().contains("Searching")).then_some(()));
    }

    /// Waits until the clipboard holds `text`, which it finds out by pasting into the filter.
    pub fn expect_clipboard(&self, text: &str) {
        let strokes = [("keyDown", CONTROL), ("keyDown", "v"), ("keyUp", "v"), ("keyUp", CONTROL)];
        let pasted = || {
            self.evaluate("document.getElementById('search').select()");
            self.type_strokes(
                strokes.map(|(kind, key)| json!({"type": kind, "value": key})).into(),
            );
            self.evaluate("document.getElementById('search').value")
        };
        wait_until(|| (pasted() == text).then_some(()));
        assert_eq!(pasted(), text);
        self.filter("");
    }

    /// Goes on in another tab, and leaves this one open.
    pub fn open_tab(&self, url: &str) {
        let tab = self.command("window/new", json!({"type": "tab"}));
        self.command("window", json!({"handle": tab["handle"]}));
        self.open(url);
    }

    /// Waits until a download of this name is complete.
    pub fn downloaded(&self, name: &str) -> PathBuf {
        let file = self.profile.path().join(name);
        let is_whole = || std::fs::read_to_string(&file).is_ok_and(|it| it.ends_with("</html>\n"));
        wait_until(|| is_whole().then_some(())).expect("a download");
        file
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.type_strokes(strokes.collect());
    }

    fn type_strokes(&self, strokes: Vec<Value>) {
        let keyboard = json!({"type": "key", "id": "keys", "actions": strokes});
        self.command("actions", json!({"actions": [keyboard]}));
    }

    /// Exceptions, failed requests and breaches of the security policy since the last call.
    pub fn log(&self) -> Value {
        self.command("se/log", json!({"type": "browser"}))
    }
}

fn post(url: &str, body: Value) -> Value {
    let mut response = support::http().post(url).send_json(body).unwrap();
    let mut answer: Value = response.body_mut().read_json().unwrap();
    assert!(response.status().is_success(), "{url}: {answer}");
    answer["value"].take()
}

impl Drop for Browser {
    /// Killing the driver alone would leave Chromium running.
    fn drop(&mut self) {
        let _ = support::http().delete(&self.session).call();
    }
}
