//! The files under `deploy/`, against the programs. `deploy/validate` checks them with their own tools.

use crate::cluster::prometheus;
use crate::harness::{Engine, Services, Site, get, wait_for, wait_until};
use serde_json::Value;
use std::path::Path;
use stride_config::Config;

#[test]
fn the_compose_files_job_runs_over_its_sample_table() {
    let (site, services) = (Site::embedded(Engine::Postgres), Services::shared());
    site.db.run(include_str!("../../../deploy/compose/orders.sql"));
    let file = include_str!("../../../deploy/compose/stride.toml")
        .replace("namespace = \"shop\"", &format!("namespace = '{}'", site.namespace))
        .replace("redis://redis:6379", &services.redis())
        .replace("kafka:9092", &services.kafka())
        .replace("${DATABASE_URL}", &site.db.url)
        .replace("${STRIDE_TOKEN}", "sesame");
    site.write("stride.toml", &file);
    let _nodes = (site.producer(), site.consumer());
    site.stride("check").ok();
    let unpaid = site.db.number("SELECT COUNT(*) FROM orders WHERE status = 'unpaid'");
    assert!(unpaid > 0);
    assert_eq!(site.json("run accrue")["rows"], unpaid);
}

#[test]
fn the_charts_default_file_parses_and_is_fit_for_a_cluster() {
    let block = include_str!("../../../deploy/helm/stride/values.yaml").split_once("\nconfig: |\n").unwrap().1;
    let lines: Vec<_> = block.lines().take_while(|line| line.is_empty() || line.starts_with(' ')).collect();
    let config = Config::parse(Path::new("values.yaml"), &lines.join("\n")).unwrap();
    assert!(config.kafka.is_some() && config.redis.is_some() && config.api.token.is_some());
}

fn expressions(node: &Value) -> Vec<&str> {
    match node {
        Value::Array(items) => items.iter().flat_map(expressions).collect(),
        Value::Object(map) => node["expr"].as_str().into_iter().chain(map.values().flat_map(expressions)).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_query_of_the_grafana_dashboard_gets_data_from_prometheus() {
    let site = Site::cluster(Engine::Postgres);
    let tick = "[jobs.tick]\nevery = '1s'\nsql = 'SELECT 1'";
    site.counting(100_000, &format!("range_size = 100\nmax_rows_per_second = 200\n{tick}"));
    let nodes = [site.producer(), site.consumer()];
    let (_prometheus, url) = prometheus(&site, &nodes);
    site.stride("run count --detach").ok();
    wait_until("Prometheus is ready", || get(&format!("{url}/-/ready")).is_some_and(|(status, _)| status == 200));

    let dashboard: Value = serde_json::from_str(include_str!("../../../deploy/grafana/stride.json")).unwrap();
    let expressions = expressions(&dashboard);
    assert!(!expressions.is_empty());
    for expression in expressions {
        // The fallback would answer for a metric that does not exist.
        let query = expression.replace("$__rate_interval", "1m").replace(" or vector(0)", "");
        let request = url::Url::parse_with_params(&format!("{url}/api/v1/query"), [("query", &query)]).unwrap();
        wait_until(&format!("{query} has data"), || {
            let (status, body) = wait_for("Prometheus answers", || get(request.as_str()));
            assert_eq!(status, 200, "{query}: {body}");
            let answer: Value = serde_json::from_str(&body).unwrap();
            answer["data"]["result"].as_array().unwrap().iter().any(|series| series["value"][1] != "NaN")
        });
    }
}
