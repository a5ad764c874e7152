//! Readies the file's tree for typed reading: values get one spelling, and jobs their defaults and calendars.

use stride_base::Error;
use stride_base::error::suggest;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Keys whose values are words from a fixed list, and so are read in any letter case.
const WORD_KEYS: [&str; 10] =
    ["format", "roll", "shards", "split", "feed", "strategy", "on_failure", "overlap", "misfire", "mode"];

pub(crate) fn table<'a, 'b>(value: &'b mut Spanned<DeValue<'a>>) -> Option<&'b mut DeTable<'a>> {
    match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}

fn items<'a, 'b>(value: &'b mut Spanned<DeValue<'a>>) -> Vec<&'b mut Spanned<DeValue<'a>>> {
    match value.get_mut() {
        DeValue::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// Turns TOML's own dates into text, as every key that takes a time reads text.
fn dates_to_text(value: &mut DeValue<'_>) {
    match value {
        DeValue::Datetime(time) => *value = DeValue::String(time.to_string().into()),
        DeValue::Array(items) => items.iter_mut().for_each(|item| dates_to_text(item.get_mut())),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, item)| dates_to_text(item.get_mut())),
        _ => {}
    }
}

/// Lets settings that are text be written as bare numbers or booleans.
fn scalars_to_text(settings: &mut DeTable<'_>) {
    for (_, value) in settings.iter_mut() {
        let text = match value.get_ref() {
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            _ => continue,
        };
        *value.get_mut() = DeValue::String(text.into());
    }
}

/// Keeps a decimal's digits, which reading it as a float would round.
fn keep_digits(param: &mut Spanned<DeValue<'_>>) {
    let digits = match param.get_ref() {
        DeValue::Float(number) if number.as_str().contains(['e', 'E']) => {
            number.as_str().parse::<f64>().map(|number| number.to_string()).unwrap_or_default()
        }
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Integer(number) if number.radix() == 10 && number.as_str().parse::<i64>().is_err() => {
            number.to_string()
        }
        _ => return,
    };
    let mut decimal = DeTable::new();
    // `inf` and `nan` stay an empty table, which no parameter accepts.
    if digits.ends_with(|c: char| c.is_ascii_digit()) {
        let digits = DeValue::String(digits.trim_start_matches('+').to_owned().into());
        decimal.insert(Spanned::new(param.span(), "decimal".into()), Spanned::new(param.span(), digits));
    }
    *param.get_mut() = DeValue::Table(decimal);
}

fn prepare_job(job: &mut DeTable<'_>) {
    for (key, value) in job.iter_mut() {
        match (key.get_ref().as_ref(), value.get_mut()) {
            (key, DeValue::String(word)) if WORD_KEYS.contains(&key) => {
                *word = word.trim().to_lowercase().into();
                // Unmarked, these stand for no word at all; see `Job::overlap`.
                if [("overlap", "queue"), ("misfire", "once")].contains(&(key, word)) {
                    word.to_mut().push('!');
                }
            }
            // In capitals it stands for no zone at all; see `Job::timezone`.
            ("timezone", DeValue::String(name)) if name == "UTC" => *name = "utc".into(),
            ("params", DeValue::Table(params)) => params.iter_mut().for_each(|(_, param)| keep_digits(param)),
            ("env" | "headers", DeValue::Table(settings)) => scalars_to_text(settings),
            ("write" | "before" | "after" | "notify", DeValue::Table(inner)) => prepare_job(inner),
            ("notify", DeValue::Array(all)) => all.iter_mut().filter_map(table).for_each(prepare_job),
            _ => {}
        }
    }
}

/// Gives `job` every key of `defaults` that it lacks. Parameters are merged one by one.
fn inherit<'a>(job: &mut DeTable<'a>, defaults: &DeTable<'a>) {
    let alternatives = [["source", "sources"], ["table", "tables"]];
    let given = alternatives.iter().filter(|keys| keys.iter().any(|key| job.contains_key(*key)));
    let mut given: Vec<_> = given.flatten().copied().collect();
    // Only a flow's root has a trigger.
    if job.contains_key("needs") {
        given.extend(["cron", "every", "repeat", "at", "enabled"]);
    }
    for (key, default) in defaults.iter().filter(|(key, _)| !given.contains(&key.get_ref().as_ref())) {
        match (job.get_mut(key.get_ref().as_ref()).map(table), default.get_ref()) {
            (None, _) => drop(job.insert(key.clone(), default.clone())),
            (Some(Some(own)), DeValue::Table(shared)) if key.get_ref() == "params" => inherit(own, shared),
            _ => {}
        }
    }
}

/// A job carries its calendars with it, so that the store needs nothing else to schedule it.
/// Returns an error, with its offset, for each name that `calendars` lacks. The job then has no calendar.
fn embed_calendars<'a>(job: &mut DeTable<'a>, calendars: &DeTable<'a>) -> Vec<(Error, usize)> {
    let named = match job.get_mut("calendar") {
        Some(value) if value.get_ref().is_array() => items(value),
        value => Vec::from_iter(value),
    };
    let mut unknown = Vec::new();
    for value in named {
        let Some(name) = value.get_ref().as_str().map(str::to_owned) else { continue };
        match calendars.get(name.as_str()) {
            Some(calendar) => *value = calendar.clone(),
            None => {
                let help = suggest(&name, calendars.keys().map(|key| key.get_ref().as_ref()));
                unknown.push((Error::usage(format!("there is no [calendars.{name}]"), help), value.span().start));
            }
        }
    }
    if !unknown.is_empty() {
        job.remove("calendar");
    }
    unknown
}

/// Returns an error, with its offset, for each calendar that a job names and the file lacks.
pub(crate) fn prepare(root: &mut DeTable<'_>) -> Vec<(Error, usize)> {
    root.iter_mut().for_each(|(_, value)| dates_to_text(value.get_mut()));
    let kafka = root.get_mut("kafka").and_then(table);
    if let Some(properties) = kafka.and_then(|kafka| kafka.get_mut("properties")).and_then(table) {
        scalars_to_text(properties);
    }
    if let Some(defaults) = root.get_mut("defaults").and_then(table) {
        prepare_job(defaults);
    }
    let [defaults, calendars] =
        ["defaults", "calendars"].map(|key| root.get_mut(key).and_then(table).cloned().unwrap_or_default());
    let mut unknown = Vec::new();
    for (_, job) in root.get_mut("jobs").and_then(table).into_iter().flatten() {
        let Some(job) = table(job) else { continue };
        prepare_job(job);
        inherit(job, &defaults);
        unknown.extend(embed_calendars(job, &calendars));
    }
    // It is still a name here, and `[defaults]` is read as a job.
    if let Some(defaults) = root.get_mut("defaults").and_then(table) {
        defaults.remove("calendar");
    }
    unknown
}
