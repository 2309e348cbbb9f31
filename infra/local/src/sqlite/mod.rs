//! The table in a SQLite file, for one machine.

mod capacity;
mod group_commit;

use std::{path::Path, sync::Arc};

use anyhow::Context;
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params};
use trama_shared::{
    Result,
    store::{
        Address, Range, Write, contended,
        meter::{self, Use},
        table::{Body, Content, Expect, Item, Table, Version},
        unavailable,
    },
    time::Time,
};

use group_commit::GroupCommit;

const SET_UP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA cache_size = -8000;
    PRAGMA temp_store = MEMORY;
    CREATE TABLE IF NOT EXISTS items (
        pk TEXT NOT NULL, sk TEXT NOT NULL, v TEXT NOT NULL,
        ttl INTEGER, shard TEXT, due INTEGER, blob TEXT, d TEXT,
        PRIMARY KEY (pk, sk)
    ) STRICT;
    CREATE INDEX IF NOT EXISTS due ON items (shard, due) WHERE shard IS NOT NULL;
    CREATE INDEX IF NOT EXISTS expiry ON items (ttl) WHERE ttl IS NOT NULL;
";
const QUERY_BYTES: usize = 1024 * 1024;

pub struct SqliteTable(Arc<GroupCommit>);

impl SqliteTable {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            let connection = Connection::open(path)?;
            connection.execute_batch(SET_UP)?;
            connection.set_prepared_statement_cache_capacity(32);
            GroupCommit::start(connection, path)
        };
        open().map(Self).with_context(|| format!("cannot open {}", path.display()))
    }

    /// Why the database has stopped, once it has.
    pub async fn failure(&self) -> anyhow::Error {
        self.0.failure().await
    }

    /// Writes the whole table as it is now into an empty file.
    pub fn copy_to(&self, file: &Path) -> anyhow::Result<()> {
        self.0.between_groups(|sql| sql.execute("VACUUM INTO ?", [file.to_string_lossy()]).map(drop))
    }

    /// Deletes the items whose time to live has passed, as DynamoDB does by itself.
    pub async fn tidy(&self, now: Time) -> anyhow::Result<()> {
        const A_FEW: &str = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE ttl < ? LIMIT 200)";
        while self.0.write(|sql| Ok(sql.prepare_cached(A_FEW)?.execute([now.seconds()])? > 0))? {
            self.0.settle().await?;
        }
        Ok(())
    }
}

fn address(row: &Row) -> rusqlite::Result<Address> {
    Ok(Address { partition: row.get(0)?, sort: row.get(1)? })
}

/// From the columns `sk, v, blob, d, ttl, shard, due`.
fn item(partition: &str, row: &Row) -> rusqlite::Result<Item> {
    let body = match row.get(2)? {
        Some(path) => Body::Blob(path),
        None => Body::Document(row.get(3)?),
    };
    Ok(Item {
        address: Address { partition: partition.into(), sort: row.get(0)? },
        version: Version(row.get(1)?),
        body,
        expires: row.get::<_, Option<i64>>(4)?.map(Time::from_seconds),
        due: row.get::<_, Option<String>>(5)?.zip(row.get::<_, Option<i64>>(6)?.map(Time::from_millis)),
    })
}

fn get(sql: &Connection, addresses: &[Address]) -> rusqlite::Result<Vec<Item>> {
    let mut select = sql.prepare_cached("SELECT sk, v, blob, d, ttl, shard, due FROM items WHERE pk = ? AND sk = ?")?;
    let find = |Address { partition, sort }: &Address| {
        select.query_row([partition, sort], |row| item(partition, row)).optional().transpose()
    };
    addresses.iter().filter_map(find).collect()
}

fn query(sql: &Connection, partition: &str, range: &Range) -> rusqlite::Result<(Vec<Item>, bool)> {
    let (statement, end) = match range.descending {
        true => {
            ("SELECT sk, v, blob, d, ttl, shard, due FROM items WHERE pk = ? AND sk < ? ORDER BY sk DESC", "\u{10ffff}")
        }
        false => ("SELECT sk, v, blob, d, ttl, shard, due FROM items WHERE pk = ? AND sk > ? ORDER BY sk", ""),
    };
    let mut select = sql.prepare_cached(statement)?;
    let (mut rows, mut items, mut bytes) =
        (select.query([partition, range.beyond.as_deref().unwrap_or(end)])?, Vec::new(), 0);
    while items.len() < range.limit && bytes < QUERY_BYTES {
        let Some(row) = rows.next()? else { return Ok((items, false)) };
        let found = item(partition, row)?;
        bytes += capacity::size(&found.address, &found.body);
        items.push(found);
    }
    Ok((items, true))
}

/// Says whether the writes' expectations held. Unless all do, it changes nothing.
fn commit(sql: &Connection, writes: &[Write]) -> rusqlite::Result<bool> {
    let mut version = sql.prepare_cached("SELECT v FROM items WHERE pk = ? AND sk = ?")?;
    for Write { address, expect, content, .. } in writes {
        let found = version.query_row([&address.partition, &address.sort], |row| row.get(0).map(Version)).optional()?;
        let holds = match (expect, found) {
            (Expect::Anything, _) | (Expect::Nothing, None) => true,
            (Expect::Nothing, Some(_)) => false,
            (Expect::Version(expected), Some(found)) => *expected == found,
            (Expect::Version(_), None) => content.is_none() && writes.len() == 1,
        };
        if !holds {
            return Ok(false);
        }
    }
    for Write { address: Address { partition, sort }, content, version, .. } in writes {
        let Some(Content { body, expires, due }) = content else {
            sql.prepare_cached("DELETE FROM items WHERE pk = ? AND sk = ?")?.execute([partition, sort])?;
            continue;
        };
        let (blob, document) = match body {
            Body::Blob(path) => (Some(path), None),
            Body::Document(json) => (None, Some(json)),
        };
        let (shard, due) = due.as_ref().map(|(shard, time)| (shard, time.millis())).unzip();
        let values = params![partition, sort, version.0, expires.map(Time::seconds), shard, due, blob, document];
        sql.prepare_cached("REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?.execute(values)?;
    }
    Ok(true)
}

/// Each call is answered on the calling thread: it takes less time than handing it to another would.
#[async_trait]
impl Table for SqliteTable {
    fn engine(&self) -> &'static str {
        "sqlite"
    }

    async fn get(&self, addresses: &[Address]) -> Result<Vec<Item>> {
        let call = meter::start().await;
        let items = self.0.read(|sql| get(sql, addresses)).map_err(unavailable)?;
        call.finish(Use::Read, || capacity::of_get(addresses.len(), &items));
        Ok(items)
    }

    async fn query(&self, partition: &str, range: &Range) -> Result<(Vec<Item>, bool)> {
        let call = meter::start().await;
        let (items, more) = self.0.read(|sql| query(sql, partition, range)).map_err(unavailable)?;
        call.finish(Use::Read, || capacity::of_query(&items));
        Ok((items, more))
    }

    async fn due(&self, shard: &str, time: Time, limit: usize) -> Result<Vec<Address>> {
        let call = meter::start().await;
        let found = self.0.read(|sql| {
            let mut select =
                sql.prepare_cached("SELECT pk, sk FROM items WHERE shard = ? AND due <= ? ORDER BY due")?;
            select.query_map(params![shard, time.millis()], address)?.take(limit).collect()
        });
        call.finish(Use::Read, || capacity::OF_INDEX_PAGE);
        found.map_err(unavailable)
    }

    async fn scan(&self, beyond: Option<&Address>, limit: usize) -> Result<(Vec<Address>, bool)> {
        let start = beyond.map_or(["", ""], |address| [&address.partition, &address.sort]);
        let found: rusqlite::Result<Vec<_>> = self.0.read(|sql| {
            let mut select = sql.prepare_cached("SELECT pk, sk FROM items WHERE (pk, sk) > (?, ?) ORDER BY pk, sk")?;
            select.query_map(start, address)?.take(limit).collect()
        });
        let found = found.map_err(unavailable)?;
        let more = found.len() == limit;
        Ok((found, more))
    }

    async fn commit(&self, writes: &[Write]) -> Result<()> {
        let call = meter::start().await;
        let is_written = self.0.write(|sql| commit(sql, writes)).map_err(unavailable)?;
        call.finish(Use::Write, || capacity::of_commit(writes));
        if is_written { Ok(()) } else { Err(contended()) }
    }

    async fn settle(&self) -> Result<()> {
        self.0.settle().await.map_err(unavailable)
    }
}
