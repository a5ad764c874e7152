//! `run --dry-run`.

use super::outline;
use super::plan::draft;
use crate::arguments::{Format, RunArguments};
use crate::client::{Client, encoded};
use crate::output::{self, line};
use stride_base::{Result, count, counted};
use stride_config::Config;
use stride_consumer::Handlers;
use stride_process::say;
use stride_producer::inspection::Draft;
use stride_producer::preview::{Preview, Sample};

fn show_sample(sample: &Sample) {
    let kinds = [(sample.updated, "updated"), (sample.deleted, "deleted"), (sample.written, "written")];
    let kinds = kinds.iter().filter(|(rows, _)| *rows > 0);
    let kinds: Vec<_> = kinds.map(|(rows, how)| format!("{} {how}", counted(*rows, "row"))).collect();
    if kinds.is_empty() {
        return line("no value changes in the chunk's own rows");
    }
    line(kinds.join(", "));
    if sample.updated > 0 {
        line("");
        output::table(
            ["COLUMN", "ROWS CHANGED"],
            sample.columns.iter().map(|(column, rows)| [column.clone(), count(*rows)]),
        );
    }
    line("");
    output::table(["KEY", "COLUMN", "BEFORE", "AFTER"], sample.lines.clone());
    line("");
}

fn show(preview: &Preview) {
    if !preview.order.is_empty() {
        output::order(&preview.order).iter().for_each(line);
        line("only the root is tried, as the others need what it commits; --only tries one of them");
    }
    if !preview.tried {
        return;
    }
    outline::lines(preview.part.as_ref(), &preview.tables).iter().for_each(line);
    preview.window.iter().for_each(|[since, until]| line(format!("window: {since} to {until}")));
    let place = preview.part.as_ref().map(|part| output::plain(&format!(" of {part}"))).unwrap_or_default();
    line(format!(
        "one chunk{place}: {} in {}, rolled back",
        counted(preview.rows, "row"),
        output::seconds(preview.seconds)
    ));
    if preview.moved.len() > 1 {
        line(output::by_table(preview.moved.iter().map(|(table, rows)| (table, rows))));
    }
    preview.sample.iter().for_each(show_sample);
    let (chunks, rows) = (counted(preview.chunks, "chunk"), counted(preview.estimated_rows, "row"));
    let pace = if preview.paced { "at `max_rows_per_second`" } else { "on one thread" };
    line(format!("estimate for {chunks}: {rows}, in {} {pace}", output::seconds(preview.estimated_seconds)));
    preview.notes.iter().for_each(line);
}

fn report(preview: &Preview, format: Format) -> Result<u8> {
    preview.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if format.json {
        output::json(preview)?
    } else {
        show(preview)
    }
    preview.objections.iter().for_each(|objection| say!("error: {}", output::plain(objection)));
    Ok(u8::from(!preview.objections.is_empty()))
}

pub async fn here(config: Config, arguments: &RunArguments, handlers: &Handlers) -> Result<u8> {
    let (node, run, request) = draft(config, &arguments.selection).await?;
    let draft = Draft { node: &node, run: &run, listed: request.keys.as_deref() };
    report(&Preview::of(&draft, handlers, true).await?, arguments.format)
}

pub async fn on_server(client: &Client, arguments: &RunArguments) -> Result<u8> {
    let path = format!("/jobs/{}/preview", encoded(&arguments.selection.job));
    report(&client.post(&path, arguments.body()?).await?.read()?, arguments.format)
}
