//! A TCP proxy before a database, which can cut connections and hold back a statement.

use super::RUNTIME;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// A piece is about to begin its transaction, so the server has no session of it that could be ended.
    PieceBegin,
    /// A piece has done its work and passed the gate.
    PieceCommit,
    /// A piece has moved its rows, and any archive has them staged.
    MoveCommit,
    /// In an archive's database, a piece is about to stage its rows.
    StageCommit,
    /// There, what was staged is about to be finished or discarded.
    ConclusionCommit,
    AnyBegin,
    AnyCommit,
}

/// What becomes of a statement that was held back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Passes,
    /// The connection is cut, and the server never sees it.
    Lost,
    /// The server runs it, and the connection is cut before the answer.
    Unanswered,
}

type Trap = (Point, mpsc::Sender<oneshot::Sender<Fate>>);

#[derive(Default)]
struct Shared {
    traps: Mutex<Vec<Trap>>,
    cut: Notify,
    /// Where new connections go.
    server: Mutex<String>,
    /// How often the client waited for the server in each piece that committed.
    round_trips: Mutex<Vec<usize>>,
}

pub struct Proxy {
    /// The database's URL through the proxy, without TLS.
    pub url: String,
    shared: Arc<Shared>,
    _listener: AbortOnDropHandle<()>,
}

async fn relay(mut client: TcpStream, server: String, shared: &Shared) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down, mut in_piece) = (Vec::with_capacity(65_536), Vec::with_capacity(65_536), false);
    let (mut trips, mut was_answered, mut is_tagged, mut has_moved) = (0, true, false, false);
    loop {
        let read =
            tokio::select! { read = client.read_buf(&mut up) => read?, read = server.read_buf(&mut down) => read? };
        if read == 0 {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&up).replace("COMMITTED", "").replace("ROLLBACK TO", "");
        let (starts, commits) = (text.contains("INTO stride_ledger"), text.contains("COMMIT"));
        let (tags, ends) = (
            text.contains("LOCAL application_name") || text.contains("GET_LOCK"),
            commits || text.contains("ROLLBACK"),
        );
        let reached = |(point, _): &Trap| match point {
            Point::PieceBegin => tags,
            Point::MoveCommit => commits && in_piece && has_moved,
            Point::StageCommit => commits && is_tagged,
            Point::ConclusionCommit => commits && !is_tagged && !text.contains("SELECT"),
            Point::AnyBegin => text.contains("BEGIN ISOLATION") || text.contains("START TRANSACTION"),
            Point::PieceCommit => commits && in_piece,
            Point::AnyCommit => commits,
        };
        let trap = shared.traps.lock().unwrap().pop_if(|trap| reached(trap));
        trips = if text.contains("LOCAL application_name") {
            1
        } else {
            trips + usize::from(was_answered && !up.is_empty())
        };
        was_answered = up.is_empty();
        shared.round_trips.lock().unwrap().extend((commits && in_piece).then_some(trips));
        (in_piece, is_tagged) = ((in_piece || starts) && !ends, (is_tagged || tags) && !ends);
        has_moved = (has_moved || text.contains("INTO stride_moves")) && !ends;
        let (decide, decided) = oneshot::channel();
        trap.map(|(_, caught)| caught.send(decide));
        let fate = decided.await.unwrap_or(Fate::Passes);
        if fate == Fate::Lost {
            return Ok(());
        }
        server.write_all(&up).await?;
        if fate == Fate::Unanswered {
            return server.read_buf(&mut down).await.map(drop);
        }
        client.write_all(&down).await?;
        up.clear();
        down.clear();
    }
}

impl Proxy {
    pub fn before(database: &str) -> Self {
        let mut url = url::Url::parse(database).unwrap();
        let server = format!("127.0.0.1:{}", url.port().unwrap());
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query(Some(if url.scheme() == "mysql" { "ssl-mode=DISABLED" } else { "sslmode=disable" }));
        let shared = Arc::<Shared>::default();
        *shared.server.lock().unwrap() = server;
        let state = shared.clone();
        let accept = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (server, state) = (state.server.lock().unwrap().clone(), state.clone());
                tokio::spawn(async move {
                    tokio::select! { _ = relay(client, server, &state) => {}, () = state.cut.notified() => {} }
                });
            }
        });
        Self { url: url.into(), shared, _listener: AbortOnDropHandle::new(accept) }
    }

    /// On PostgreSQL.
    pub fn round_trips(&self) -> Vec<usize> {
        self.shared.round_trips.lock().unwrap().clone()
    }

    /// As when a name moves: the connections that are open stay where they are.
    pub fn move_to(&self, server: String) {
        *self.shared.server.lock().unwrap() = server;
    }

    pub fn cut_all(&self) {
        self.shared.cut.notify_waiters();
    }

    /// Sets a trap for the next statement at `point`. The statement waits until its fate is sent, or dropped.
    pub fn trap(&self, point: Point) -> mpsc::Receiver<oneshot::Sender<Fate>> {
        let (caught, trap) = mpsc::channel();
        self.shared.traps.lock().unwrap().push((point, caught));
        trap
    }

    pub fn catch(&self, point: Point, within: Duration) -> Option<oneshot::Sender<Fate>> {
        self.trap(point).recv_timeout(within).ok()
    }
}
