//! Headless Chromium, driven through its DevTools pipe.

use crate::harness::{DEADLINE, wait_for};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    sent: u64,
    session: Option<Value>,
    pointer: Value,
    /// The page's uncaught exceptions, and what its security policy blocked.
    pub complaints: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        // Chromium reads descriptor 3 and writes 4. Its sandbox cannot start in a container.
        let script = "exec chromium --headless --remote-debugging-pipe --no-sandbox --disable-gpu --no-first-run \
            --disable-dev-shm-usage --disable-background-networking --no-proxy-server --window-size=1280,1000 \
            --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir=\"$0\" \
            3<&0 4>&1 </dev/null >/dev/null 2>&1";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).arg(profile.path()).env("TMPDIR", profile.path()).process_group(0);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (pipe, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut parsed = pipe.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
            parsed.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self {
            child,
            messages,
            sent: 0,
            session: None,
            pointer: Value::Null,
            complaints: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.session = Some(attached["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Page.navigate", json!({ "url": url }));
        browser
    }

    /// The method's result, or null if it failed, as it may while a page is loading.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{request}\0").expect("Chromium runs: use scripts/setup");
        loop {
            let mut message = self.messages.recv_timeout(DEADLINE).expect("Chromium answers: use scripts/setup");
            if message["id"] == self.sent {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.complaints.push(message);
            }
        }
    }

    /// The expression's value, or null if it throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Evaluates `expression` with `e` as the element, if that is visible.
    fn with(&mut self, selector: &str, expression: &str) -> Value {
        let element = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!("(e => e.checkVisibility() ? {expression} : null)({element})"))
    }

    /// Waits until the element shows the text.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        wait_for(&format!("{selector} shows {text:?}"), || {
            self.with(selector, "e.innerText").as_str()?.contains(text).then_some(())
        });
    }

    /// Waits until the element can be clicked, and clicks it with the mouse.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let middle = "(e.scrollIntoView({ block: 'nearest' }), e = e.getBoundingClientRect(),
            [e.x + e.width / 2, e.y + e.height / 2])";
        let at = wait_for(&format!("{selector} can be clicked"), || {
            Some(self.with(&format!("{selector}:not(:disabled, [aria-disabled])"), middle)).filter(Value::is_array)
        });
        self.pointer = at;
        self.click_again();
    }

    /// Clicks whatever is now where the last click was.
    pub fn click_again(&mut self) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": self.pointer[0], "y": self.pointer[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses Tab until the element has the focus, and then Enter.
    pub fn press(&mut self, selector: &str) {
        let key =
            |key, code, text| json!({ "type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": text });
        wait_for(&format!("{selector} has the focus"), || {
            self.call("Input.dispatchKeyEvent", key("Tab", 9, ""));
            (self.with(selector, "e === document.activeElement") == true).then_some(())
        });
        self.call("Input.dispatchKeyEvent", key("Enter", 13, "\r"));
    }

    /// Goes to a view, once the page has taken its token.
    pub fn go(&mut self, view: &str) {
        self.sees("#cluster", "producer");
        self.evaluate(&format!("location.hash = {}", json!(view)));
    }

    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.with(selector, "e.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- the page's complaints\n{:?}", self.complaints);
        }
    }
}
