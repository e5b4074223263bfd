//! Tests of the log and the lock, in a directory. `tests/lab/locks.py` runs both against a real S3 server.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;

use super::{AppendLog, LockRecord, StateLock, StateStore};
use crate::contract::RunLock;
use crate::controller::{Controller, config};

fn new_lock(store: &StateStore) -> Arc<StateLock> {
    lock_of(store, "prod")
}

fn lock_of(store: &StateStore, environment: &str) -> Arc<StateLock> {
    let mut controller = Controller::new([("USER".into(), "ada".into())].into(), "/".into());
    controller.config.set(config::LOCK_TIMEOUT, 0);
    StateLock::new(store, "lock".into(), environment, &Arc::new(controller), false)
}

fn hosts(names: &str) -> BTreeSet<String> {
    names.split(' ').map(String::from).collect()
}

#[tokio::test]
async fn what_tasks_append_at_once_is_where_they_were_told() {
    let directory = tempfile::tempdir().unwrap();
    let backend = StateStore::local(directory.path()).backend;
    let log = AppendLog::for_ranges(backend.clone(), "deep/log".into());
    let append = async |number: u8| {
        let range = log.append(&[number; 3]);
        log.sync().await.unwrap();
        assert_eq!(backend.read_ranges("deep/log", &[range]).await.unwrap(), [[number; 3]]);
    };
    join_all((0..50).map(append)).await;

    let stale = AppendLog::with_content(backend, "deep/log".into(), vec![0; 3]);
    stale.append(b"late");
    assert!(stale.sync().await.unwrap_err().message.ends_with("another process has added to it"));
}

#[tokio::test]
async fn only_runs_with_a_host_in_common_block_each_other() {
    let directory = tempfile::tempdir().unwrap();
    let store = StateStore::local(directory.path());
    let (first, second) = (new_lock(&store), new_lock(&store));
    first.acquire(hosts("web1 web2")).await.unwrap();
    second.acquire(hosts("db1")).await.unwrap();
    assert!(second.acquire(hosts("web2")).await.unwrap_err().message.starts_with("`web2` is locked by ada"));
    second.verify().await.unwrap();
    first.release().await;
    second.acquire(hosts("web2")).await.unwrap();
    assert!(new_lock(&store).acquire(hosts("db1")).await.is_err());
}

#[tokio::test]
async fn an_added_inventory_source_is_no_way_around_the_lock() {
    let directory = tempfile::tempdir().unwrap();
    let store = StateStore::local(directory.path());
    let holder = lock_of(&store, "common prod");
    holder.acquire(hosts("localhost")).await.unwrap();
    for (environment, is_free) in [("prod", false), ("common extra prod", false), ("common dev", true)] {
        assert_eq!(lock_of(&store, environment).acquire(hosts("localhost")).await.is_ok(), is_free, "{environment}");
    }
}

#[tokio::test]
async fn a_run_whose_lock_was_cleared_may_not_write() {
    let directory = tempfile::tempdir().unwrap();
    let store = StateStore::local(directory.path());
    let (lock, record) = (new_lock(&store), LockRecord::new(&store, "lock".into()));
    lock.acquire(hosts("web1")).await.unwrap();
    record.remove(&record.holders().await.unwrap()[0].id).await.unwrap();
    assert!(lock.verify().await.unwrap_err().message.contains("lost its lock"));
    assert!(lock.acquire(hosts("web1")).await.is_err());
}
