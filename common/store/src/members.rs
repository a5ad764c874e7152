//! Who is alive, and who leads.

use crate::tx::StoreTx;
use crate::{Store, Topic};
use stride_base::time::Millis;
use stride_base::{Kind, Result};
use stride_db::{Row, Value, args};
use stride_model::member::{MEMBER_LEASE, Member, Role};

pub(crate) struct Known {
    pub member: Member,
    pub started_at: Millis,
    pub is_alive: bool,
}

/// The epoch of the leader row under which a producer acts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fence(i64);

/// A lease that ends further ahead than this was taken before the store's clock was put back.
const LONGEST_LEASE: Millis = 600_000;

impl StoreTx<'_> {
    pub async fn beat(&mut self, member: &Member) -> Result<()> {
        let (info, until) = (self.tx.storable(Value::json(member)?), self.now().await? + MEMBER_LEASE);
        let sql = "UPDATE @members SET info = ?, lease_until = ? WHERE node = ? AND kind = ?";
        if self.execute(sql, args![info.clone(), until, &member.node, member.role.to_string()]).await? == 0 {
            let row = args![&member.node, member.role.to_string(), info, until - MEMBER_LEASE, until];
            self.insert("@members", &[row]).await?;
        }
        Ok(())
    }

    /// In their stable order. Those that have died are known for some minutes more.
    pub(crate) async fn known_members(&mut self) -> Result<Vec<Known>> {
        let sql = "SELECT info, started_at, lease_until - {now} BETWEEN 0 AND ? FROM @members";
        let read = |mut row: Row| Ok(Known { member: row.json()?, started_at: row.int()?, is_alive: row.flag()? });
        let mut members =
            self.query(sql, args![2 * MEMBER_LEASE]).await?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        members.sort_by(|a, b| a.member.node.cmp(&b.member.node));
        Ok(members)
    }

    /// Those that are alive.
    pub async fn members(&mut self) -> Result<Vec<Member>> {
        Ok(self.known_members().await?.into_iter().filter(|known| known.is_alive).map(|known| known.member).collect())
    }

    pub async fn leader(&mut self) -> Result<Option<String>> {
        let mut rows = self.query("SELECT node FROM @leader WHERE lease_until > {now}", args![]).await?;
        rows.first_mut().map_or(Ok(None), |row| row.maybe_text())
    }

    /// Holds off a change of leader until this transaction ends, or fails if there has been one.
    pub async fn pass(&mut self, fence: Option<Fence>) -> Result<()> {
        let Some(Fence(epoch)) = fence else { return Ok(()) };
        let sql = "SELECT {now} FROM @leader WHERE id = 1 AND epoch = ?{for_share}";
        self.now = self.number(sql, args![epoch]).await?;
        self.now.map(drop).ok_or_else(|| Kind::Stopped.error("another producer leads now"))
    }
}

impl Store {
    pub async fn beat(&self, member: &Member) -> Result<()> {
        let mut tx = self.write().await?;
        tx.beat(member).await?;
        tx.commit().await
    }

    pub async fn leave(&self, node: &str, role: Role) -> Result<()> {
        self.execute("DELETE FROM @members WHERE node = ? AND kind = ?", args![node, role.to_string()]).await?;
        self.wake.send(&[Topic::Ranges]);
        Ok(())
    }

    pub async fn leader(&self) -> Result<Option<String>> {
        self.read_one().await?.leader().await
    }

    /// Those that are alive.
    pub async fn members(&self) -> Result<Vec<Member>> {
        self.read_one().await?.members().await
    }

    /// Takes the lead, if the last leader's lease has been over for `patience`.
    pub async fn seize(&self, node: &str, ttl: Millis, patience: Millis) -> Result<Option<Fence>> {
        let free = format!("lease_until - {{now}} NOT BETWEEN {} AND {}", 1 - patience, LONGEST_LEASE.max(2 * ttl));
        let Some(mut row) = self.query(&format!("SELECT epoch FROM @leader WHERE {free}"), args![]).await?.pop() else {
            return Ok(None);
        };
        let epoch = row.int()?;
        let sql = format!(
            "UPDATE @leader SET epoch = epoch + 1, node = ?, lease_until = {{now}} + ? WHERE epoch = ? AND {free}"
        );
        Ok(self.execute(&sql, args![node, ttl, epoch]).await?.then_some(Fence(epoch + 1)))
    }

    /// Extends the lead by `ttl` from now, and tells whether it was still held. With 0 it is given up.
    pub async fn keep_lead(&self, Fence(epoch): Fence, ttl: Millis) -> Result<bool> {
        self.execute("UPDATE @leader SET lease_until = {now} + ? WHERE epoch = ?", args![ttl, epoch]).await
    }
}
