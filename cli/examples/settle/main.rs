//! A settlement in Rust: `stride`, with one handler built in.

use serde::{Deserialize, Serialize};
use stride::{Context, Failure, Handler, Handlers};

#[derive(Deserialize)]
struct Order {
    id: i64,
    cents: i64,
}

#[derive(Serialize)]
struct Settled {
    id: i64,
    status: &'static str,
    fee_cents: i64,
}

struct Settle;

impl Handler for Settle {
    type Input = Order;
    type Output = Settled;

    async fn handle(&self, context: &Context, orders: Vec<Order>) -> Result<Vec<Settled>, Failure> {
        let basis_points: i64 = context.param("basis_points")?;
        let mut settled = Vec::with_capacity(orders.len());
        for Order { id, cents } in orders {
            if cents < 0 {
                context.skip([id], "the amount is negative");
            } else {
                settled.push(Settled { id, status: "settled", fee_cents: (cents * basis_points + 5_000) / 10_000 });
            }
        }
        Ok(settled)
    }
}

fn main() -> std::process::ExitCode {
    stride::main(Handlers::new().with("settle", Settle))
}
