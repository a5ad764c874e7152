//! One bound on the connections of many pools. A pool that needs another takes the place of one that stands idle.

use crate::pool::Connector;
use deadpool::managed::Pool;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

/// So many pools keep their idle connections, as long as the bound allows. The others close them.
const KEPT_POOLS: usize = 4;
const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub struct Budget {
    most: usize,
    /// The pools that may have connections, the one that was last used at the end.
    pools: Mutex<Vec<Pool<Connector>>>,
    sweeping: std::sync::Once,
}

async fn sweep(budget: Weak<Budget>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(budget) = budget.upgrade() else { return };
        for pool in budget.pools.lock().unwrap_or_else(PoisonError::into_inner).iter().rev().skip(KEPT_POOLS) {
            pool.retain(|_, metrics| metrics.last_used() < SWEEP_EVERY);
        }
    }
}

impl Budget {
    /// Connections that are in use are never waited for, so there may be more than `most`.
    pub fn of(most: usize) -> Arc<Self> {
        Arc::new(Self { most, pools: Mutex::default(), sweeping: std::sync::Once::new() })
    }

    /// To be called before a connection is taken from the pool.
    pub(crate) fn make_room(self: &Arc<Self>, used: &Pool<Connector>) {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.retain(|pool| !std::ptr::eq(pool.manager(), used.manager()));
        if used.status().available == 0 {
            let open = used.status().size + pools.iter().map(|pool| pool.status().size).sum::<usize>();
            let mut excess = (open + 1).saturating_sub(self.most);
            for pool in pools.iter() {
                pool.retain(|_, _| excess.checked_sub(1).map(|less| excess = less).is_none());
            }
        }
        pools.push(used.clone());
        if pools.len() > KEPT_POOLS {
            self.sweeping.call_once(|| drop(tokio::spawn(sweep(Arc::downgrade(self)))));
        }
    }
}
