//! Stride runs a job over every row of a big table, exactly once. This crate is the `stride` program, to which
//! you can add your own Rust handlers: implement [`Handler`], and pass it to [`main`].
#![warn(missing_docs)]

mod arguments;
mod client;
mod commands;
mod consent;
mod follow;
mod output;
mod progress;
mod stand_in;

pub use stride_consumer::{Context, Failure, Handler, Handlers, testing};

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/your-own-code.md")]
struct Guide;

/// The whole of `stride`, with your handlers built in. Call it from a plain `fn main`.
pub fn main(handlers: Handlers) -> std::process::ExitCode {
    let arguments::Arguments { flags, remote, command } = clap::Parser::parse();
    let is_service = matches!(command, arguments::Command::Serve { .. } | arguments::Command::Consume { .. });
    let body = async {
        let status = commands::dispatch(command, &flags.config, &remote, handlers).await?;
        output::check().map(|()| status)
    };
    stride_process::program::main(&flags, if is_service { "info" } else { "warn" }, Box::pin(body))
}
