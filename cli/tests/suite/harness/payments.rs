//! A service with an outside effect: it pays each row once for each idempotency key, and returns it with `n` raised by 1.

use super::mock;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Books {
    requests: usize,
    bodies: HashMap<String, String>,
    /// By run and id.
    paid: BTreeMap<(i64, i64), usize>,
    /// Keys that came again with another body.
    reused: Vec<String>,
}

pub struct Payments {
    pub url: String,
    books: Arc<Mutex<Books>>,
}

impl Books {
    fn take(&mut self, key: &str, body: String) -> Value {
        let request: Value = serde_json::from_str(&body).unwrap();
        let (run, rows) = (request["context"]["run"].as_i64().unwrap(), request["rows"].as_array().unwrap());
        self.requests += 1;
        match self.bodies.get(key) {
            None => rows.iter().for_each(|row| *self.paid.entry((run, row["id"].as_i64().unwrap())).or_default() += 1),
            Some(first) => self.reused.extend((*first != body).then(|| key.into())),
        }
        self.bodies.entry(key.into()).or_insert(body);
        let raised = rows.iter().map(|row| json!({ "id": row["id"], "n": row["n"].as_i64().unwrap() + 1 }));
        json!({ "rows": raised.collect::<Vec<_>>() })
    }
}

impl Payments {
    /// `meanwhile` is given each request's number, from 1, once it is paid. It tells whether the answer arrives.
    pub fn start(meanwhile: impl Fn(usize) -> bool + Send + Sync + 'static) -> Self {
        let (books, meanwhile) = (Arc::<Mutex<Books>>::default(), Arc::new(meanwhile));
        let shared = books.clone();
        let pay = move |headers: HeaderMap, body: String| {
            let (mut books, meanwhile) = (shared.lock().unwrap(), meanwhile.clone());
            let (answer, number) = (books.take(headers["Idempotency-Key"].to_str().unwrap(), body), books.requests);
            async move {
                let arrives = tokio::task::spawn_blocking(move || meanwhile(number)).await.unwrap();
                (if arrives { StatusCode::OK } else { StatusCode::BAD_GATEWAY }, answer.to_string())
            }
        };
        Self { url: mock(axum::Router::new().route("/", axum::routing::post(pay))), books }
    }

    /// How often each id was paid, in one run or in all. No key may have come with two bodies.
    #[track_caller]
    pub fn paid(&self, run: Option<i64>) -> BTreeMap<i64, usize> {
        let (books, mut paid) = (self.books.lock().unwrap(), BTreeMap::new());
        assert_eq!(books.reused, [""; 0]);
        for ((_, id), count) in books.paid.iter().filter(|((own, _), _)| run.is_none_or(|run| run == *own)) {
            *paid.entry(*id).or_default() += count;
        }
        paid
    }
}
