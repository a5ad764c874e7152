//! `openapi.json`, made from the routes and their types.

use super::answer::Refusal;
use super::route::Route;
use super::routes::ROUTES;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

fn parameter(name: &str, place: &str) -> Value {
    let (kind, description) = match name {
        "id" | "run" => ("integer", "A run's number"),
        "limit" => ("integer", "The most items in the page. A full page has a Link header to the next one"),
        "offset" => ("integer", "How many items to pass over"),
        "after" => ("integer", "The id of the last item that has been seen"),
        "from" | "to" => ("string", "A time or a date, in UTC unless it has an offset. It is included"),
        "past" => ("boolean", "Those that have started or were cancelled"),
        "name" if place == "query" => ("string", "Only those whose name has this text"),
        _ if place == "path" => ("string", "Its name"),
        _ => ("string", "Only the items that have this value"),
    };
    json!({ "name": name, "in": place, "required": place == "path", "description": description, "schema": { "type": kind } })
}

fn content(description: &str, schema: impl serde::Serialize) -> Value {
    json!({ "description": description, "content": { "application/json": { "schema": schema } } })
}

fn operation(route: &Route, requests: &mut SchemaGenerator, answers: &mut SchemaGenerator) -> Value {
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters =
        in_path.map(|name| parameter(name, "path")).chain(route.query.iter().map(|name| parameter(name, "query")));
    let mut responses =
        Map::from_iter([("default".into(), content("Refused, or failed", answers.subschema_for::<Refusal>()))]);
    for status in &route.statuses {
        let description = match status {
            201 => "It is new",
            202 => "It is accepted, and has not taken effect yet",
            _ => "Done",
        };
        responses.insert(status.to_string(), content(description, (route.answer)(answers)));
    }
    let mut operation = json!({
        "summary": route.summary,
        "x-role": route.role,
        "parameters": parameters.collect::<Vec<_>>(),
        "responses": responses,
    });
    if let Some(body) = route.body {
        let mut schema = body(requests).to_value();
        schema["properties"]["yes"] = json!({ "type": "boolean", "description": "Go on in spite of a doubt." });
        schema["properties"]["reason"] = json!({ "type": "string", "description": "Why, for the audit trail." });
        operation["requestBody"] = content("It may be left out", schema);
    }
    operation
}

pub fn openapi() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut requests, mut answers) = (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let mut paths = json!({});
    for route in ROUTES.iter() {
        paths[route.path][route.method.to_string()] = operation(route, &mut requests, &mut answers);
    }
    let schemas: Map<_, _> =
        requests.take_definitions(true).into_iter().chain(answers.take_definitions(true)).collect();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Stride", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": "/api/v1" }],
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}
