//! Headless Chromium, driven through chromedriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{self, Process, tool, wait_until};

const QUIETLY: [&str; 9] = [
    "--headless",
    "--window-size=1280,900",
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
    _profile: TempDir,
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
        // Chromium's sandbox refuses to run as root.
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted = json!({
            "goog:chromeOptions": {"binary": chromium, "args": args},
            "goog:loggingPrefs": {"browser": "WARNING"},
        });
        let created = post(&sessions, json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("{sessions}/{}", created["sessionId"].as_str().unwrap());
        Some(Self { session, _driver: driver, _profile: profile })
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

    pub fn click(&self, selector: &str, text: &str) {
        let position = self.expect(selector, text);
        let elements =
            self.command("elements", json!({"using": "css selector", "value": selector}));
        let id = elements[position].as_object().unwrap().values().next().unwrap();
        self.command(&format!("element/{}/click", id.as_str().unwrap()), json!({}));
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keys", "actions": Value::from_iter(strokes)});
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
