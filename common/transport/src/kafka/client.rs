//! Closing a Kafka client can block for ever, so it happens on a thread that nothing has to wait for.

use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::sync::oneshot;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// A client whose last reference belongs to its own thread.
pub(super) struct Client<T> {
    client: Arc<T>,
    /// Dropped after `client`, which tells the thread.
    _open: mpsc::Sender<()>,
    closed: oneshot::Receiver<()>,
}

impl<T: Send + Sync + 'static> Client<T> {
    pub fn new(client: T) -> Self {
        let (client, (_open, dropped), (closing, closed)) = (Arc::new(client), mpsc::channel(), oneshot::channel());
        let last = client.clone();
        std::thread::spawn(move || {
            dropped.recv().ok();
            drop((last, closing));
        });
        Self { client, _open, closed }
    }

    /// Drops it, and gives it a moment to take leave of the brokers.
    pub async fn close(self) {
        drop((self.client, self._open));
        tokio::time::timeout(CLOSE_TIMEOUT, self.closed).await.ok();
    }
}

impl<T> std::ops::Deref for Client<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.client
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its drop says that it has begun, and never ends.
    struct Stuck(mpsc::Sender<()>);

    impl Drop for Stuck {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
            loop {
                std::thread::park();
            }
        }
    }

    #[tokio::test]
    async fn a_client_that_never_closes_holds_up_nobody() {
        let (begun, drops) = mpsc::channel();
        drop(Client::new(Stuck(begun.clone())));
        Client::new(Stuck(begun)).close().await;
        assert_eq!(drops.iter().take(2).count(), 2);
    }
}
