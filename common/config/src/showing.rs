//! The other way: a stored job as a file would have it, and the JSON Schema of all files.

use crate::Config;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;
use stride_base::secret;
use stride_model::param::Param;
use stride_model::spec::Spec;

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { Value::from(name).to_string() }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => toml::Value::from(text.as_str()).to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(keys) if keys.is_empty() => "{}".into(),
        Value::Object(keys) => {
            let given = keys.iter().filter(|(_, value)| !value.is_null());
            format!(
                "{{ {} }}",
                given.map(|(name, value)| format!("{} = {}", key(name), inline(value))).collect::<Vec<_>>().join(", ")
            )
        }
        other => other.to_string(),
    }
}

/// Its calendars stand in place of their names, and its `[defaults]` are filled in.
pub fn to_toml(name: &str, spec: &Spec) -> String {
    let mut text = format!("[jobs.{}]\n", key(name));
    for (name, value) in spec.written_keys() {
        text += &match (name.strip_prefix("params.").and_then(|param| spec.params.get_key_value(param)), &value) {
            (Some((param, Param::Decimal { decimal })), _) => format!("params.{} = {decimal}\n", key(param)),
            (Some((param, _)), _) => format!("params.{} = {}\n", key(param), inline(&value)),
            (None, Value::Array(items)) if items.len() == 1 && !["command", "notify"].contains(&name.as_str()) => {
                format!("{name} = {}\n", inline(&items[0]))
            }
            (None, _) => format!("{name} = {}\n", inline(&value)),
        };
    }
    secret::mask(&text)
}

/// TOML has no null, and the defaults that matter are in the descriptions.
pub fn schema() -> schemars::Schema {
    let without_null = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("default");
        for keyword in ["type", "anyOf", "enum"] {
            if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
                choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
            }
        }
    });
    SchemaSettings::draft07().with_transform(without_null).into_generator().into_root_schema_for::<Config>()
}
