//! Alerts as messages in a chat, and deadlines.

use crate::harness::{Engine, Process, Site, listener, mock, wait_for, wait_until};
use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

fn hmac(key: &str, text: &str) -> Vec<u8> {
    let key = openssl::pkey::PKey::hmac(key.as_bytes()).unwrap();
    openssl::sign::Signer::new(openssl::hash::MessageDigest::sha256(), &key)
        .unwrap()
        .sign_oneshot_to_vec(text.as_bytes())
        .unwrap()
}

#[test]
fn each_service_gets_its_own_signed_body_and_a_refusal_with_status_200_is_tried_again() {
    let posts = Arc::new(Mutex::new(Vec::<(Uri, HeaderMap, String)>::new()));
    let heard = posts.clone();
    let url = mock(axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
        let mut heard = heard.lock().unwrap();
        let code = if heard.iter().any(|(earlier, ..)| earlier.path() == uri.path()) { 0 } else { 45_009 };
        heard.push((uri, headers, body));
        json!({ "errcode": code, "code": code }).to_string()
    }));
    let to = |format: &str| {
        let secret = if ["slack", "wecom"].contains(&format) { "" } else { ", secret = '${SIGN}'" };
        format!("{{ url = '{url}/{format}', format = '{format}'{secret} }}")
    };
    let site = Site::embedded(Engine::Sqlite).with("[api]\nurl = 'https://stride.example/ops/'");
    let all = ["json", "slack", "dingtalk", "wecom", "feishu"].map(to).join(", ");
    site.jobs(&format!(
        "[jobs.fees]\ncommand = ['sh', '-c', 'echo \"<!channel> @all\" >&2; exit 65']\nnotify = [{all}]"
    ));
    let with_secret = |arguments| Process::spawn(site.command("stride", arguments).env("SIGN", "hush-sign"));
    with_secret("run fees").wait().exits(1);
    let _server = with_secret("serve --listen 127.0.0.1:0").ready();
    let count = |event: &str| site.list("events 1").iter().filter(|one| one["event"] == event).count();
    wait_until("all are delivered", || count("notified") == 5);
    assert_eq!((count("not notified"), posts.lock().unwrap().len()), (3, 8));

    for (uri, headers, text) in posts.lock().unwrap().drain(..) {
        let body: Value = serde_json::from_str(&text).unwrap();
        let said = match uri.path() {
            "/json" => {
                let (at, sign) = headers["stride-signature"].to_str().unwrap()[2..].split_once(",v1=").unwrap();
                assert_eq!(
                    sign,
                    hmac("hush-sign", &format!("{at}.{text}"))
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect::<String>()
                );
                assert_eq!([&body["state"], &body["url"]], ["failed", "https://stride.example/ops/#run=1"]);
                continue;
            }
            "/dingtalk" => {
                let query: Vec<_> = url::form_urlencoded::parse(uri.query().unwrap().as_bytes()).collect();
                assert_eq!(
                    query[1].1,
                    openssl::base64::encode_block(&hmac("hush-sign", &format!("{}\nhush-sign", query[0].1)))
                );
                &body["text"]["content"]
            }
            "/wecom" => &body["text"]["content"],
            "/feishu" => &body["content"]["text"],
            _ => &body["text"],
        };
        let said = said.as_str().unwrap();
        assert!(
            said.starts_with("Stride: fees failed\nrun 1") && said.ends_with("\nhttps://stride.example/ops/#run=1"),
            "{said}"
        );
        assert!(said.contains("!channel") && !said.contains(['<', '@']), "{said}");
    }
    let checked = with_secret("check fees --notify").wait().exits(2).says("3 problems");
    assert!(checked.has("notify 2: took a test message") && checked.has("45009"));
}

#[test]
fn a_deadline_is_missed_by_a_run_that_is_slow_held_blocked_or_never_fired() {
    let ((url, posts), site) = (listener(), Site::shared_store(Engine::Postgres));
    let watched = format!("deadline = '3s'\nnotify = {{ url = '{url}', on = ['late'] }}");
    site.jobs(&format!(
        "[jobs.slow]\nsql = 'SELECT 1'\npause_when = {{ sql = 'SELECT 1' }}\n{watched}
        [jobs.halted]\nsql = 'SELECT 1'\npause_when = {{ sql = 'SELECT 1' }}\n{watched}
        [jobs.paused]\nsql = 'SELECT 1'\nevery = '2s'\n{watched}
        [jobs.root]\nsql = 'SELECT 1 / 0'\nretries = 0\n[jobs.blocked]\nneeds = 'root'\nsql = 'SELECT 1'\n{watched}
        [jobs.prompt]\nsql = 'SELECT 1'\n{watched}
        [jobs.moved]\nsql = 'SELECT 1'\n{watched}"
    ));
    for command in ["apply", "pause paused", "run moved --at +1s --name t", "run moved --at +1d --name t", "run prompt"]
    {
        site.stride(command).ok();
    }
    let _server = site.serve();
    ["slow", "root", "halted"].iter().for_each(|job| drop(site.stride(&format!("run {job} --detach")).ok()));
    site.stride("pause 5").ok();
    let posts = wait_for("all are told", || Some(posts()).filter(|posts| posts.len() >= 4));
    let mut late: Vec<_> =
        posts.iter().map(|post| format!("{} {}", post["job"], post["state"]).replace('"', "")).collect();
    late.sort();
    assert_eq!(late, ["blocked late", "halted late", "paused late", "slow late"]);
}
